"""What a sweep's later jobs cost before they train, and whether they leave memory behind."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from unittest import mock

import psutil
import torch
from lightning.pytorch import Callback

from whitelight import train
from whitelight.datamodules import sources

from .harness import Row, peak_megabytes

EVENTS: list[tuple[float, int]] = []


class Clock(Callback):
    def on_train_start(self, *_: object) -> None:
        EVENTS.append((time.perf_counter(), psutil.Process().memory_info().rss))

    on_test_end = on_train_start


def sweep(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """50 jobs of one step. A start is the time from one job's test to the next one's training."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [
            *("train.py", "-m", f"hydra.sweep.dir={scratch}", f"data_dir={source.root}"),
            *("preprocess.zca.eps=0.1,0.01", "seed=range(25)", "trainer.max_steps=1"),
            *("trainer.limit_val_batches=0", "trainer.limit_test_batches=1"),
            f"+trainer.callbacks=[{{_target_:{__name__}.Clock}}]",
        ]
        EVENTS[:] = [(time.perf_counter(), 0)]
        with mock.patch.object(sys, "argv", arguments), redirect_stdout(StringIO()):
            peak = peak_megabytes(train.main, device)
    times, memory = zip(*EVENTS, strict=True)
    first, *later = (start - end for end, start in zip(times[::2], times[1::2], strict=False))
    gained = (statistics.median(memory[-10:]) - statistics.median(memory[15:25])) / 1e6
    name = f"a later job's start, median ({gained:+.0f} MB since job 10)"
    yield Row(name, statistics.median(later), "the first job's", first, None, peak)
    yield Row("a later job's start, slowest", max(later), "one second", 1, 1, peak)
