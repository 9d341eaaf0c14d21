"""The layout, and the package as a user installs it."""

import ast
import os
import shutil
import sys
import sysconfig
import tomllib
from importlib import import_module

import pytest
from helpers import ROOT, run

PARTS = ("app", "conf", "datamodules", "models")


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        path.parent.relative_to(ROOT) for part in PARTS for path in (ROOT / part).rglob("*.py")
    }
    assert set(listed) == {
        "whitelight",
        *(".".join(["whitelight", *folder.parts]) for folder in folders),
    }


def imports(path):
    package = ["whitelight", *path.parent.relative_to(ROOT).parts]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            yield from (
                ".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names
            )


@pytest.mark.parametrize(("part", "other"), [("datamodules", "models"), ("models", "datamodules")])
def test_the_libraries_import_neither_each_other_nor_the_application(part, other):
    names = {name for path in (ROOT / part).rglob("*.py") for name in imports(path)}
    forbidden = (f"whitelight.{other}", "whitelight.app", "whitelight.train", "hydra", "omegaconf")
    assert any(name.startswith(f"whitelight.{part}") for name in names)
    assert not [name for name in names if name.startswith(forbidden)]


LAYERS = {
    "datamodules": "datamodule presets loading transforms kernels whitening sources storage ops",
    "app": "cli commands sweeps training runs build config startup",
}


@pytest.mark.parametrize("part", LAYERS)
def test_imports_point_down(part):
    layers = LAYERS[part].split()

    def height(name):
        words = name.removeprefix(f"whitelight.{part}.").split(".")
        return -layers.index("kernels" if words[:2] == ["transforms", "kernels"] else words[0])

    paths = set((ROOT / part).rglob("*.py")) - {ROOT / part / "__init__.py"}
    pairs = [
        (".".join(path.relative_to(ROOT / part).with_suffix("").parts), name)
        for path in paths
        for name in imports(path)
        if name.startswith(f"whitelight.{part}.")
    ]
    assert len(pairs) > len(paths)
    assert [(module, name) for module, name in pairs if height(name) > height(module)] == []


def test_the_application_uses_only_what_the_libraries_export():
    def is_exported(name):
        package, _, last = name.rpartition(".")
        module = import_module(package)
        return hasattr(module, "__path__") and last in module.__all__

    names = {name for path in (ROOT / "app").rglob("*.py") for name in imports(path)}
    used = [n for n in names if n.startswith(("whitelight.datamodules.", "whitelight.models."))]
    assert "whitelight.datamodules.ImageDataModule" in used
    assert [name for name in used if not is_exported(name)] == []


@pytest.mark.slow
def test_it_installs_from_a_git_url_and_trains_from_any_folder(tmp_path):
    """pip builds a wheel from the URL, so this covers both."""
    clone, target, project = tmp_path / "clone", tmp_path / "site", tmp_path / "project"
    for part in PARTS:
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "train.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    for command in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -m test",
    ):
        run(["git", *command.split()], cwd=clone)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    run([*pip, "--target", target, f"git+{clone.as_uri()}"])
    assert {path.name for path in target.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "whitelight",
    }

    (project / "models").mkdir(parents=True)
    (project / "models/__init__.py").write_text(
        "raise SystemExit('the user has a models folder too')"
    )
    # Without site's hooks, the editable install can't stand in for a file that the wheel lacks.
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(target), ".", sysconfig.get_path("purelib")])
    }
    overrides = ["data=digits", "model=nearest_mean", "preprocess=kip"]
    run(
        [sys.executable, "-S", target / "bin/whitelight-train", *overrides],
        cwd=project,
        env=environment,
    )
    assert len(list(project.glob("outputs/*/*/metrics.json"))) == 1
