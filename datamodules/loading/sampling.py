"""The order of an epoch, and each rank's share of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..sources import NO_LABEL
from .splits import SplitRows


def sampling_chances(sampling: Any, train: SplitRows) -> np.ndarray | None:
    """Each training image's chance to be drawn, or None if every image comes once."""
    if isinstance(sampling, str):
        if sampling == "shuffle":
            return None
        _, classes, sizes = np.unique(train.hard_labels, return_inverse=True, return_counts=True)
        labelled = train.hard_labels != NO_LABEL  # the others keep their share
        each_class = labelled.sum() / max(1, len(np.unique(classes[labelled])))
        weights = np.where(labelled, each_class / sizes[classes], 1)
    else:
        weights, total = np.asarray(sampling, dtype=np.float64), len(train.split.images)
        if weights.shape != (total,):
            raise ValueError(
                f"sampling needs a weight for each of the source's {total:,} training images, "
                f"validation images included, but its shape is {weights.shape}."
            )
        weights = weights[train.rows]
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sampling's weights must be finite, not negative, and not all zero.")
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Sampler:
    """Cuts an order of `total` images into one rank's batches."""

    total: int
    batch_size: int
    rank: int = 0
    ranks: int = 1
    training: bool = False
    drop_last: bool = False

    def __post_init__(self) -> None:
        if self.total < self.ranks:
            raise ValueError(
                f"A split has fewer images, {self.total}, than the {self.ranks} ranks."
            )
        if not len(self):
            raise ValueError(
                f"drop_last leaves no batch: batch_size is {self.batch_size:,}, "
                f"but a rank has {self.count:,} images."
            )

    @property
    def count(self) -> int:
        """This rank's images. Training ranks get equally many, so that all take equal steps."""
        if self.training:
            return self.total // self.ranks
        return len(range(self.rank, self.total, self.ranks))

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(self.count / self.batch_size)

    def batches(self, key: list[int] | None, chances: np.ndarray | None = None) -> list[np.ndarray]:
        """Each batch's positions in the split: in order, or shuffled or drawn by `key`."""
        if key is None:
            order = np.arange(self.total)
        elif chances is None:
            order = np.random.default_rng(key).permutation(self.total)
        else:
            order = np.random.default_rng(key).choice(self.total, self.total, p=chances)
        share, size = order[self.rank :: self.ranks][: self.count], self.batch_size
        return [share[number * size : (number + 1) * size] for number in range(len(self))]
