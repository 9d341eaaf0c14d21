import logging
import os
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from forking import Forked
from helpers import collect, toy_source
from torchvision.transforms import v2

from whitelight.app import cli
from whitelight.datamodules import PCA, ZCA, ImageDataModule, PerImage, Standardize
from whitelight.datamodules.storage import digest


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


def first_batch(cache):
    data = ImageDataModule(toy_source(2000, (3, 16, 16)), preprocess=[ZCA()], cache_dir=cache)
    return next(data.batches("test"))[0]


def main():
    """The process of `fitting`. It meets the circumstances that its arguments name."""
    if "read_only" in sys.argv:
        first_batch("warm_up")  # imports all that it needs
        Path("cache").mkdir(0o555)
        if os.getuid() == 0:  # permissions don't bind root
            os.seteuid(65534)
    if "full_disk" in sys.argv:
        resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
    if "killed" in sys.argv:  # by the kernel, at the write that passes that limit
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    print("ready", flush=True)
    while "together" in sys.argv and not Path("go").exists():
        time.sleep(0.01)
    logging.basicConfig(level=logging.INFO)
    print(digest(first_batch("cache")))
    os.seteuid(os.getuid())


def fitting(folder, *circumstances):
    """A process that fits with the cache `folder`/cache, and prints a hash of its first batch."""
    return Forked(folder, *circumstances, module=__name__)


def result_of(process):
    assert process.wait() == 0, process.output
    return process.output.split()[-1]


@pytest.fixture(scope="module")
def right_result(tmp_path_factory):
    return result_of(fitting(tmp_path_factory.mktemp("clean")))


def test_eight_processes_fit_once_and_agree(tmp_path, right_result):
    processes = [fitting(tmp_path, "together") for _ in range(8)]
    try:
        for process in processes:
            process.wait_for(lambda p=process: p.file.exists() and "ready" in p.output)
    finally:
        (tmp_path / "go").touch()
    assert set(map(result_of, processes)) == {right_result}
    assert sum(process.output.count("Fitting ZCA") for process in processes) == 1


def test_a_kill_during_the_write_leaves_no_entry(tmp_path, right_result):
    assert fitting(tmp_path, "full_disk", "killed").wait() == -signal.SIGXFSZ
    assert not list(tmp_path.glob("cache/*.safetensors"))
    assert result_of(fitting(tmp_path)) == right_result
    cli.main(["cache", "clear", "--cache-dir", str(tmp_path / "cache")])
    assert not list(tmp_path.glob("cache/*"))


@pytest.mark.parametrize("circumstance", ["full_disk", "read_only"])
def test_a_failed_write_costs_only_the_entry(circumstance, tmp_path, right_result):
    process = fitting(tmp_path, circumstance)
    assert result_of(process) == right_result
    assert "Can't write to the cache" in process.output
    assert not list(tmp_path.glob("cache/*.safetensors"))


def test_the_cache_command_deletes_only_ours(fit, tmp_path, capsys):
    fit()
    theirs = [tmp_path / name for name in ("model.safetensors", "whitelight-notes.txt", "x.lock")]
    for path in theirs:
        path.touch()
    cli.main(["cache", "--cache-dir", str(tmp_path)])
    assert capsys.readouterr().out.count("whitelight-fit-") == 1
    cli.main(["cache", "clear", "--cache-dir", str(tmp_path)])
    assert set(tmp_path.iterdir()) == set(theirs)
