"""Timing in turns, peak memory, and this machine's limits."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

from whitelight.datamodules.fastmath import Linear, full_precision

Work = Callable[[], object]


@dataclass
class Row:
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None = None  # the least speed-up that we aim for
    megabytes: float | None = None
    limit_share: float | None = None

    def cells(self) -> dict[str, str]:
        ratio = self.peer_seconds / self.seconds
        missed = ", missed" if self.target and ratio < self.target else ""
        return {
            "work": self.work,
            "ms": _milliseconds(self.seconds),
            "peer": self.peer,
            "peer ms": _milliseconds(self.peer_seconds),
            "speed-up": f"{ratio:.{1 if ratio >= 3 else 2}f}×",
            "target": f"{self.target:.3g}×{missed}" if self.target else "",
            "peak MB": "" if self.megabytes is None else f"{self.megabytes:,.0f}",
            "of limit": "" if self.limit_share is None else f"{self.limit_share:.0%}",
        }


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds > 0.1 else f"{1e3 * seconds:.3g}"


def once(work: Work) -> float:
    wait = torch.accelerator.synchronize if torch.accelerator.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def race(*works: Work, rounds: int = 5, warm: bool = True) -> list[float]:
    """Each one's median seconds. They take turns, so that a slow moment hits all alike."""
    # Quick work is repeated within a turn, as a training loop would repeat it.
    repeats = [max(1, int(0.04 / min(once(w), once(w)))) if warm else 1 for w in works]
    turns = [
        [once(partial(_repeat, w, n)) / n for w, n in zip(works, repeats, strict=True)]
        for _ in range(rounds)
    ]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _repeat(work: Work, times: int) -> None:
    for _ in range(times):
        work()


def peak_megabytes(work: Work, device: torch.device) -> float | None:
    """The most memory that `work` holds beyond what was held before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    if sys.platform != "linux":
        return None

    def high_water_mark() -> int:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)  # else the work reuses freed memory, and seems to need none
    Path("/proc/self/clear_refs").write_text("5")  # resets the mark
    before = high_water_mark()
    work()
    return (high_water_mark() - before) * 1024 / 1e6


@cache
def matrix_limit(device: torch.device) -> float:
    """Float32 operations a second, in a large product."""
    rows, product = (
        torch.rand(1024, 1536, device=device),
        Linear(torch.rand(1536, 1536, device=device)),
    )
    with full_precision(device):
        return 2 * 1024 * 1536**2 / race(lambda: product(rows))[0]


@cache
def bandwidth_limit(device: torch.device) -> float:
    """Bytes read and written a second, in a copy too large for the caches."""
    source = torch.rand(2**26, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / race(lambda: target.copy_(source))[0]
