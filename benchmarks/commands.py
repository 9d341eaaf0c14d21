"""Whole processes on CIFAR-10, from their start to their exit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import torch

from whitelight.datamodules import sources

from . import by_hand
from .harness import Row, race
from .sources import write_folder

FIRST_BATCH = """
import sys
from torchvision.transforms import v2
from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources
augment, preprocess = [v2.RandomHorizontalFlip(), v2.RandomCrop(32, 4)], [Standardize(), ZCA()]
data = ImageDataModule(sources.CIFAR10(sys.argv[1]), augment=augment, preprocess=preprocess)
next(data.batches("train"))
"""
# A child's peak starts at its parent's size, so a small process in between reports it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


Command = list[object]
Peer = tuple[str, Command, float | None]  # its name, its command, and our target


def _run(command: Command, *, cold: bool = False) -> bytes:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"WHITELIGHT_CACHE": empty} if cold else {})
        words = list(map(str, command))
        return subprocess.run(words, env=environment, check=True, capture_output=True).stdout


def _script(*words: object) -> Peer:
    return "a script by hand", [sys.executable, by_hand.__file__, *words], 2


def _importing(modules: str) -> Peer:
    return f"`import {modules}`", [sys.executable, "-c", f"import {modules}"], None


def _row(name: str, ours: Command, peer: Peer, *, cold: bool = False) -> Row:
    peer_name, theirs, target = peer
    peak = int(_run([sys.executable, "-c", PEAK, *ours], cold=cold))  # also fills the cache
    seconds = race(partial(_run, ours, cold=cold), partial(_run, theirs), rounds=3, warm=False)
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    return Row(name + ", cold" * cold, seconds[0], peer_name, seconds[1], target, megabytes)


def commands(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Both sides have their fit stored, unless it says cold. Each row uses earlier rows' files."""
    root, scripts = source.root.resolve(), Path(sys.executable).parent
    first_batch, data = [sys.executable, "-c", FIRST_BATCH, root], f"data_dir={root}"
    one_step = [
        *(scripts / "whitelight-train", data, "hydra.run.dir=run", "trainer.max_steps=1"),
        *("trainer.limit_val_batches=0", "trainer.limit_test_batches=1"),
    ]

    def command(name: str, *words: object, peer: Peer, note: str = "", cold: bool = False) -> Row:
        return _row(f"`{name}`{note}", [scripts / "whitelight", name, *words], peer, cold=cold)

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_folder(Path("images"), source.load().splits["train"].images[:5000], 32, "png")
        files = sorted(Path("images").rglob("*.png"))
        frameworks = _importing("lightning, torchvision")
        drawing = _importing("torchvision, matplotlib.figure")
        yield _row("first batch", first_batch, _script("fit_and_first_batch", root), cold=True)
        yield _row("first batch", first_batch, _script("first_batch", root))
        yield _row("`whitelight-train`, one step", one_step, frameworks)
        yield command("--help", peer=_importing("torch"))
        yield command("preview", "p.png", "--force", data, peer=drawing)
        yield command("export-data", "d.npz", "--force", data, peer=_script("export_data", root))
        yield command(
            "export-stats", "s.npz", "--force", data, peer=_script("fit", root), cold=True
        )
        yield command("export-model", "run", "m.pt2", "--force", peer=_importing("torchvision"))
        for some in (files[:1], files):
            peer = _script("predict", "m.pt2", *some)
            yield command("predict", "run", *some, peer=peer, note=f", {len(some):,} of 32×32")
        yield command("report", "run", peer=_importing("matplotlib.figure, scipy.special"))
