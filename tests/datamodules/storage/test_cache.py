import logging
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, collect, python, toy_source
from torchvision.transforms import v2

from whitelight.app.cli import main
from whitelight.datamodules import PCA, ZCA, ImageDataModule, PerImage, Standardize

HERE = ROOT / "tests"  # where a subprocess finds the helpers
FIT = """
import logging, sys
from helpers import toy_source
from whitelight.datamodules import ZCA, ImageDataModule
from whitelight.datamodules.storage.fingerprints import digest
logging.basicConfig(level=logging.INFO)
data = ImageDataModule(toy_source(2000, (3, 16, 16)), preprocess=[ZCA()], cache_dir=sys.argv[1])
{before}
print(digest(next(data.batches("test"))[0]))
"""


@pytest.fixture
def fit(tmp_path, caplog):
    """Returns the test batch, and how many whitening fits it took."""

    def fit(source=None, preprocess=None, **options):
        caplog.clear()
        options = {"augment": [v2.RandomRotation(9)], "cache_dir": tmp_path} | options
        data = ImageDataModule(source or toy_source(), preprocess=preprocess or [ZCA()], **options)
        with caplog.at_level(logging.INFO, "whitelight"):
            images = collect(data.batches("test"))[0]
        return images, sum(m.startswith(("Fitting ZCA", "Fitting PCA")) for m in caplog.messages)

    return fit


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 5},
        {"batch_size": 7},
        {"preprocess": [ZCA(1e-3, relative=False, unbiased=True)]},
        {"preprocess": [PCA()]},
    ],
)
def test_what_the_fit_does_not_see_never_refits(fit, change, tmp_path):
    assert fit()[1] == 1
    cached, fits = fit(**change)
    assert fits == 0
    assert torch.equal(cached, fit(**change, cache_dir=tmp_path / "empty")[0])


def one_pixel_changed():
    source = toy_source()
    source.load().splits["train"].images[:, 0, 0, 0] ^= 1
    return source


@pytest.mark.parametrize(
    "change",
    [
        {"source": one_pixel_changed()},
        {"val_size": 0.2},
        {"augment": [v2.RandomRotation(10)]},
        {"augment": [v2.RandomRotation(9, fill=1)]},
        {"augment_first": False},
        {"preprocess": [ZCA(mirror=True)]},
        {"preprocess": [ZCA(center="none")]},
        {"preprocess": [ZCA(fit_on="clean")]},
        {"preprocess": [Standardize(), ZCA()]},
    ],
)
def test_whatever_the_fit_sees_refits(fit, change):
    fit()
    assert fit(**change)[1] == 1


class Scale(torch.nn.Module):
    factor = 1

    def forward(self, image):
        return image * self.factor


@pytest.mark.parametrize(
    "wrap", [lambda s: s, lambda s: s.forward, lambda s: v2.RandomApply([v2.Lambda(s)], 1)]
)
def test_code_that_can_change_unseen_is_never_cached(fit, wrap, monkeypatch):
    step = wrap(Scale())
    for factor in (0.5, 0.25):
        monkeypatch.setattr(Scale, "factor", factor)
        assert fit(preprocess=[PerImage(step, takes="float"), ZCA()])[1] == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b'"mean"', b'"mein"'),
        lambda content: b"\xff" * 8 + content[8:],
    ],
)
def test_a_damaged_entry_is_fitted_again(fit, damage, tmp_path):
    expected, _ = fit()
    (entry,) = tmp_path.glob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [(torch.equal(x, expected), fits) for x, fits in (fit(), fit())] == [
        (True, 1),
        (True, 0),
    ]


def test_an_entry_under_another_keys_name_is_not_believed(fit, tmp_path):
    expected, _ = fit()
    (entry,) = tmp_path.glob("*.safetensors")
    fit(val_size=0.5)
    (other,) = set(tmp_path.glob("*.safetensors")) - {entry}
    other.replace(entry)
    assert torch.equal(fit()[0], expected)


@pytest.fixture(scope="module")
def right_result(tmp_path_factory):
    return python(FIT.format(before=""), tmp_path_factory.mktemp("clean"), cwd=HERE).stdout


def test_eight_processes_fit_once_and_agree(tmp_path, right_result):
    barrier = "print('ready', flush=True); input()"
    command = [sys.executable, "-c", FIT.format(before=barrier), tmp_path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    processes = [subprocess.Popen(command, cwd=HERE, text=True, **pipes) for _ in range(8)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
    for process in processes:
        print(file=process.stdin, flush=True)
    results, logs = zip(*(process.communicate(timeout=200) for process in processes), strict=True)
    assert set(results) == {right_result}
    assert "".join(logs).count("Fitting ZCA") == 1


LIMIT_FILES = "import resource, signal; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"


def test_a_kill_during_the_write_leaves_no_entry(tmp_path, right_result):
    # The kernel kills the process at the write that passes the limit.
    dying = f"{LIMIT_FILES}; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    assert python(FIT.format(before=dying), tmp_path, cwd=HERE, check=False).returncode < 0
    assert python(FIT.format(before=""), tmp_path, cwd=HERE).stdout == right_result
    main(["cache", "clear", "--cache-dir", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_a_full_disk_costs_only_the_entry(tmp_path, right_result):
    result = python(FIT.format(before=LIMIT_FILES), tmp_path, cwd=HERE)
    assert result.stdout == right_result
    assert "Can't write to the cache" in result.stderr
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_read_only_folder_costs_only_the_entry(tmp_path, right_result):
    tmp_path.chmod(0o555)
    # Permissions don't bind root, so give it up once everything is imported.
    unprivileged = "import os; os.getuid() or os.seteuid(65534)"
    warm_up = "next(ImageDataModule(toy_source(), preprocess=[ZCA()]).batches('test'))"
    result = python(FIT.format(before=f"{warm_up}; {unprivileged}"), tmp_path, cwd=HERE)
    assert result.stdout == right_result
    assert "Can't write to the cache" in result.stderr


def test_the_cache_command_deletes_only_ours(fit, tmp_path, capsys):
    fit()
    theirs = [tmp_path / name for name in ("model.safetensors", "whitelight-notes.txt", "x.lock")]
    for path in theirs:
        path.touch()
    main(["cache", "--cache-dir", str(tmp_path)])
    assert capsys.readouterr().out.count("whitelight-fit-") == 1
    main(["cache", "clear", "--cache-dir", str(tmp_path)])
    assert set(tmp_path.iterdir()) == set(theirs)
