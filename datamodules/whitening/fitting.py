"""Fitting a step on a data set, through the cache."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from ..ops.affine import Affine
from ..storage.cache import Cache
from .base import FittedStep, Statistics

log = logging.getLogger("whitelight")


@dataclass
class TrainingImages:
    """The training split, as it reaches a step.

    Attributes:
        read: Starts a pass. The images are `affine(batch)`, so 8-bit batches can stay integers.
        stored: Starts a pass over the same images as they are stored, before any step.
        count: The number of images.
        flipped: Whether an earlier step mirrors half of them.
        earlier: The steps of `preprocess` that stand before this one.
        key: Text that is equal only for equal passes, or None if that can't be known.
    """

    read: Callable[[], tuple[Iterator[Tensor], Affine]]
    stored: Callable[[], Iterator[Tensor]]
    count: int
    flipped: bool
    earlier: Sequence[object]
    key: str | None


def fit_step(step: FittedStep, images: TrainingImages, cache: Cache) -> None:
    def measure() -> Statistics:
        log.info("Fitting %s on %s images", type(step).__name__, f"{images.count:,}")
        return step.measure(*images.read(), flipped=images.flipped)

    ours = type(step).measure.__module__.startswith("whitelight.")
    settings = ours and images.key and step.measure_key(flipped=images.flipped)
    step.adopt(cache.get("fit", f"{images.key} {settings}", measure) if settings else measure())
