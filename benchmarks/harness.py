"""Timing in turns, peak memory, and a table's row."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

Work = Callable[[], object]


@dataclass
class Row:
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None = 2  # the least speed-up that we aim for
    megabytes: float | None = None
    ideal_seconds: float | None = None  # at this machine's limit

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
            "of limit": f"{self.ideal_seconds / self.seconds:.0%}" if self.ideal_seconds else "",
        }


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds > 0.1 else f"{1e3 * seconds:.3g}"


def keep_freed_memory() -> None:
    """Else glibc returns it by chance, and taking it back can treble anyone's time."""
    if sys.platform == "linux":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)  # where glibc's own rule ends up


def drain(batches: Iterable[object]) -> None:
    for _ in batches:
        pass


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
    rest = 0 if warm else 0.2  # NumPy's idle threads spin that long, and would slow the next turn
    turns = [
        [_turn(*turn, rest) for turn in zip(works, repeats, strict=True)] for _ in range(rounds)
    ]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _turn(work: Work, repeats: int, rest: float) -> float:
    time.sleep(rest)
    return once(partial(drain, (work() for _ in range(repeats)))) / repeats


def compare(
    name: str,
    ours: Work,
    peers: Sequence[tuple[str, Work]],
    device: torch.device,
    *,
    target: float | None = 2,
    ideal_seconds: float | None = None,
    per: int = 1,
    **options: object,
) -> Row:
    """Race `ours` against the peers, of which the fastest counts. Times are divided by `per`."""
    seconds, *theirs = (s / per for s in race(ours, *(work for _, work in peers), **options))
    peer_seconds, peer = min(zip(theirs, (name for name, _ in peers), strict=True))
    megabytes = peak_megabytes(ours, device)
    return Row(name, seconds, peer, peer_seconds, target, megabytes, ideal_seconds)


def with_peak(measure: Callable[[], float], device: torch.device) -> tuple[float, float | None]:
    """The seconds that `measure` reports, and its peak memory, from one call."""
    seconds = []
    megabytes = peak_megabytes(lambda: seconds.append(measure()), device)
    return seconds[0], megabytes


def peak_megabytes(work: Work, device: torch.device) -> float | None:
    """The most memory that `work` holds beyond what was held before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    if sys.platform != "linux":
        work()
        return None

    def high_water_mark() -> int:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)  # else the work reuses freed memory, and seems to need none
    Path("/proc/self/clear_refs").write_text("5")  # resets the mark
    before = high_water_mark()
    work()
    return max(high_water_mark() - before, 0) * 1024 / 1e6
