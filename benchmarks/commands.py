"""Whole processes on CIFAR-10, from their start to their exit."""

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
import sys, tempfile
from torchvision.transforms import v2
from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources
with tempfile.TemporaryDirectory() as empty:
    data = ImageDataModule(
        sources.CIFAR10(sys.argv[1]),
        augment=[v2.RandomHorizontalFlip(), v2.RandomCrop(32, 4)],
        preprocess=[Standardize(), ZCA()],
        cache_dir=empty if "cold" in sys.argv else None,
    )
    next(data.batches("train"))
"""
# A child's peak starts at its parent's size, so a small process in between reports it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(*words: object) -> bytes:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True).stdout


def _peak_megabytes(command: list[object]) -> float:
    peak = int(_run(sys.executable, "-c", PEAK, *command))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def commands(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Caches are warm unless it says cold. Without a peer, imports are the baseline."""
    root, python, scripts = source.root.resolve(), sys.executable, Path(sys.executable).parent
    whitelight, data = scripts / "whitelight", f"data_dir={root}"
    one_step = [
        *(scripts / "whitelight-train", data, "hydra.run.dir=run", "trainer.max_steps=1"),
        *("trainer.limit_val_batches=0", "trainer.limit_test_batches=1"),
    ]

    def script(*words: object) -> tuple[str, list[object], float]:
        return "a script by hand", [python, by_hand.__file__, *words], 2

    def importing(modules: str) -> tuple[str, list[object], None]:
        return f"`import {modules}`", [python, "-c", f"import {modules}"], None

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_folder(Path("images"), source.load().splits["train"].images[:5000], 32, "png")
        files = sorted(Path("images").rglob("*.png"))
        first_batch = [python, "-c", FIRST_BATCH, root]
        cases = {  # in an order in which each finds its files
            "to the first batch, cold": (
                [*first_batch, "cold"],
                script("fit_and_first_batch", root),
            ),
            "to the first batch": (first_batch, script("first_batch", root)),
            "`whitelight-train`, one step": (one_step, importing("lightning, torchvision")),
            "`--help`": ([whitelight, "--help"], importing("torch")),
            "`preview`": (
                [whitelight, "preview", "p.png", "--force", data],
                importing("torchvision, matplotlib.figure"),
            ),
            "`export-data`": (
                [whitelight, "export-data", "d.npz", "--force", data],
                script("export_data", root),
            ),
            "`export-stats`": (
                [whitelight, "export-stats", "s.npz", "--force", data],
                script("fit", root),
            ),
            "`export-model`": (
                [whitelight, "export-model", "run", "m.pt2", "--force"],
                importing("torchvision"),
            ),
            "`predict`, 1 file": (
                [whitelight, "predict", "run", files[0]],
                script("predict", "m.pt2", files[0]),
            ),
            "`predict`, 5,000 files": (
                [whitelight, "predict", "run", *files],
                script("predict", "m.pt2", *files),
            ),
            "`report`": (
                [whitelight, "report", "run"],
                importing("matplotlib.figure, scipy.special"),
            ),
        }
        for name, (ours, (peer, theirs, target)) in cases.items():
            megabytes = _peak_megabytes(ours)  # which also fills the cache
            works = partial(_run, *ours), partial(_run, *theirs)
            seconds, peer_seconds = race(*works, rounds=3, warm=False)
            yield Row(name, seconds, peer, peer_seconds, target, megabytes)
