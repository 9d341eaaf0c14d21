"""A sweep's jobs, read from their folders and pooled into variants."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..runs.folder import LOCATIONS, Job, Metrics, RunFolder
from ..startup import printable

POOLED = ("seed", "fold", "subset.seed")  # jobs that differ only in these are one variant's repeats

Repeat = tuple[int, int | None, int]  # a value for each of them


@dataclass
class Estimate:
    """A mean over repeats, and the half-width of its 95% interval (Student's t; NaN for one)."""

    count: int
    mean: float
    interval: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        sample = np.array(list(values))
        if len(sample) < 2:
            return cls(len(sample), float(sample[0]) if len(sample) else math.nan, math.nan)
        error = sample.std(ddof=1) / math.sqrt(len(sample))
        return cls(
            len(sample), float(sample.mean()), float(stdtrit(len(sample) - 1, 0.975) * error)
        )


@dataclass
class Variant:
    """The jobs that differ only in their seeds and their fold, and that read the same data."""

    overrides: dict[str, str]
    fingerprints: dict[str, str]
    finished: dict[Repeat, Metrics] = field(default_factory=dict)
    problems: list[tuple[str, Path, str]] = field(default_factory=list)  # kind, folder, message
    label: str = ""

    def values(self, metric: str) -> dict[Repeat, float]:
        return {key: metrics[metric] for key, metrics in self.finished.items() if metric in metrics}

    def estimate(self, metric: str) -> Estimate:
        return Estimate.of(self.values(metric).values())

    def difference(self, other: "Variant", metric: str) -> Estimate:
        """Paired by seed and fold, which removes the noise that both share."""
        ours, theirs = self.values(metric), other.values(metric)
        pairs = [] if self.read_other_data_than(other) else [key for key in ours if key in theirs]
        return Estimate.of(ours[key] - theirs[key] for key in pairs)

    def read_other_data_than(self, other: "Variant") -> bool:
        """Whether an input that both have named had other contents."""
        shared = self.fingerprints.keys() & other.fingerprints.keys()
        return any(self.fingerprints[name] != other.fingerprints[name] for name in shared)


def read_variants(roots: Sequence[Path]) -> list[Variant]:
    """In the order in which they were started."""
    folders = {folder.path.resolve(): folder for r in roots for folder in RunFolder.all_under(r)}
    jobs = [(job, folder) for folder in folders.values() if (job := folder.job())]
    if not jobs:
        raise ValueError(f"There are no runs in {', '.join(map(str, roots))}.")
    variants: dict[str, Variant] = {}
    for job, folder in sorted(jobs, key=lambda pair: pair[0].order):
        overrides = _own_overrides(job)
        config = _shared_config(job)
        key = json.dumps([config or overrides, job.config.get("fold") is None, job.fingerprints])
        variant = variants.setdefault(key, Variant(overrides, job.fingerprints))
        if (metrics := folder.metrics()) is not None:
            variant.finished[_repeat(job)] = metrics
        elif job.error is not None:
            kind = "diverged" if "Training diverged" in job.error else "failed"
            variant.problems.append((kind, folder.path, job.error))
        else:
            variant.problems.append(("unfinished", folder.path, "it is running, or was stopped"))
    _label(list(variants.values()))
    return list(variants.values())


def _repeat(job: Job) -> Repeat:
    subset_seed = job.config.get("subset", {}).get("seed") or 0
    return job.config["seed"], job.config.get("fold"), subset_seed


def _shared_config(job: Job) -> dict[str, Any]:
    """What all repeats of a variant share."""
    config = {key: value for key, value in job.config.items() if key not in (*POOLED, *LOCATIONS)}
    if "subset" in config:
        config["subset"] = config["subset"] | {"seed": None}
    return config


def _own_overrides(job: Job) -> dict[str, str]:
    """Those that all repeats of a variant share."""
    pairs = (printable(override).lstrip("+").partition("=") for override in job.overrides)
    overrides = {key: value for key, _, value in pairs if key not in (*POOLED, *LOCATIONS)}
    folded = job.config.get("fold") is not None
    return overrides | ({"folds": str(job.config["folds"])} if folded else {})


def swept_keys(variants: Sequence[Variant]) -> list[str]:
    keys = dict.fromkeys(key for variant in variants for key in variant.overrides)
    return [key for key in keys if len({variant.overrides.get(key) for variant in variants}) > 1]


def _label(variants: Sequence[Variant]) -> None:
    keys, taken = swept_keys(variants), Counter[str]()
    for variant in variants:
        words = [f"{key}={variant.overrides[key]}" for key in keys if key in variant.overrides]
        label = " ".join(words) or "as given"
        taken[label] += 1
        # Equal overrides are two variants when a config file or the data changed between them.
        variant.label = label if taken[label] == 1 else f"{label} ({taken[label]})"
