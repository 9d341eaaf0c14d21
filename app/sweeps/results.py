"""A sweep's jobs, read from their folders and pooled by setting."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.special import stdtrit

# They say where files are or what is shown, and change no result.
INCIDENTAL = ("seed", "data_dir", "cache_dir", "resume")


@dataclass
class Estimate:
    """A mean over seeds, and the half-width of its 95% interval (Student's t; NaN for one seed)."""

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
    """The jobs that differ only in their seed."""

    overrides: dict[str, str]
    finished: dict[int, dict[str, Any]] = field(default_factory=dict)  # the metrics, by seed
    problems: list[tuple[str, Path, str]] = field(default_factory=list)  # kind, folder, message
    label: str = ""

    def values(self, metric: str) -> dict[int, float]:
        return {
            seed: metrics[metric] for seed, metrics in self.finished.items() if metric in metrics
        }

    def estimate(self, metric: str) -> Estimate:
        return Estimate.of(self.values(metric).values())

    def difference(self, other: "Variant", metric: str) -> Estimate:
        """Paired by seed, which removes the noise that both share."""
        ours, theirs = self.values(metric), other.values(metric)
        return Estimate.of(ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys())


def read_variants(folders: Sequence[Path]) -> list[Variant]:
    """The settings in the order in which they were started."""
    jobs = {
        path.parent: json.loads(path.read_bytes()) for f in folders for path in f.rglob("job.json")
    }
    if not jobs:
        raise ValueError(f"There are no runs in {', '.join(map(str, folders))}.")
    settings: dict[str, Variant] = {}
    for folder, job in sorted(jobs.items(), key=lambda item: item[1]["order"]):
        pairs = (override.partition("=") for override in job["overrides"])
        overrides = {key.lstrip("+"): value for key, _, value in pairs if key not in INCIDENTAL}
        config_file, metrics_file = folder / "config.yaml", folder / "metrics.json"
        config = yaml.safe_load(config_file.read_bytes()) if config_file.exists() else overrides
        key = json.dumps({name: value for name, value in config.items() if name not in INCIDENTAL})
        setting = settings.setdefault(key, Variant(overrides))
        if metrics_file.exists():
            setting.finished[config["seed"]] = json.loads(metrics_file.read_bytes())
        elif "error" in job:
            kind = "diverged" if "Training diverged" in job["error"] else "failed"
            setting.problems.append((kind, folder, job["error"]))
        else:
            setting.problems.append(("unfinished", folder, "it is running, or was killed"))
    _label(list(settings.values()))
    return list(settings.values())


def swept_keys(settings: Sequence[Variant]) -> list[str]:
    keys = dict.fromkeys(key for setting in settings for key in setting.overrides)
    return [key for key in keys if len({setting.overrides.get(key) for setting in settings}) > 1]


def _label(settings: Sequence[Variant]) -> None:
    keys, taken = swept_keys(settings), []
    for setting in settings:
        words = [f"{key}={setting.overrides[key]}" for key in keys if key in setting.overrides]
        label = " ".join(words) or "as given"
        taken.append(label)
        # Equal overrides are two settings when a config file changed between them.
        setting.label = label if taken.count(label) == 1 else f"{label} ({taken.count(label)})"
