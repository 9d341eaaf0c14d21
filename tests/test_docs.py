"""The manual's examples run, on small stand-ins for the files that they name."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, pictures, train
from PIL import Image
from test_published import write_cifar

from whitelight.app.cli import main
from whitelight.app.config.composing import compose

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}

COMMANDS = [
    line
    for page in PAGES
    for line in re.findall(r"^python train\.py (.*)", page.read_text("utf-8"), re.M)
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    write_cifar(tmp_path / "data")
    for number, image in enumerate(pictures(40)):
        (tmp_path / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(
            tmp_path / f"photos/{number % 2}/{number}.png"
        )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in EXAMPLES if EXAMPLES[p] and p != "commands.md"])
def test_a_pages_examples_run_in_order(page, project, monkeypatch):
    """They hold their own assertions."""
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # else its import asks the network
    names = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(block, names)


def test_the_export_example_prints_what_predict_prints(project, capsys):
    train(Path("run"), "data=folder", "data.path=photos", "model=linear", "preprocess=patch_zca")
    Image.fromarray(pictures(1, (3, 70, 90))[0].permute(1, 2, 0).numpy()).save("photo.jpg")
    main(["export-model", "run", "model.pt2"])
    main(["predict", "run", "photo.jpg"])
    exec(*EXAMPLES["commands.md"], {})
    *_, predicted, printed = capsys.readouterr().out.splitlines()
    assert predicted == f"photo.jpg\t{printed}"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_training_command_names_real_settings(command):
    words = [word for word in shlex.split(command, comments=True) if word != "-m"]
    first_job = [word if "{" in word else word.split(",")[0] for word in words]
    assert compose(first_job).model["_target_"].startswith("whitelight.models")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
