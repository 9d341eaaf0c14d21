"""Fitting a step on a data set, through the cache."""

import logging

from ..storage.cache import Cache
from .base import Statistics
from .fitted_step import FittedStep, is_ours
from .linear_step import LinearStep
from .training_images import TrainingImages

log = logging.getLogger("whitelight")


def fit_step(step: FittedStep, images: TrainingImages, cache: Cache) -> None:
    """Fit `step` for a DataModule. A user's own `fit` is never cached: its code can change."""

    def announce() -> None:
        log.info("Fitting %s on %s images", type(step).__name__, f"{images.count:,}")

    if isinstance(step, LinearStep) and is_ours(step.fit):
        step.check_settings()

        def compute() -> Statistics:
            announce()
            return step.compute_statistics(images)

        cacheable = images.key is not None and is_ours(step.compute_statistics)
        settings = step.cache_key(images) if cacheable else None
        key = f"{images.key} {settings}"
        step.finish_fit(compute() if settings is None else cache.get("fit", key, compute))
    else:
        announce()
        step.fit(images.as_tensor())
    step.mark_as_fitted_by_datamodule()
