"""What each fitted step sees of the training images."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from ..ops.affine import Affine
from ..storage.cache import Cache
from ..storage.fingerprints import UnstableError, identity
from ..transforms import AlternatingFlip, compile_lists, name_of
from ..transforms.compiled import CompiledTransforms
from ..transforms.kernels.registry import Step, torchvision_classes
from ..whitening import FittedStep
from ..whitening.base import images_per_chunk
from ..whitening.fitting import fit_step
from ..whitening.training_images import TrainingImages
from .passes import make_batches
from .routes import BatchPlan, Route
from .transform_lists import TransformLists


def _flips_half(step: Step) -> bool:
    flips = type(step) in torchvision_classes("RandomHorizontalFlip")
    return (flips and getattr(step, "p", None) == 0.5) or isinstance(step, AlternatingFlip)


@dataclass
class Fitter:
    """`stored` is the route of the images to fit on, through no steps."""

    stored: Route
    lists: TransformLists
    cache: Cache
    num_classes: int
    workers: int | None

    def fit(self) -> None:
        """Fit each step on what the steps before it give, unless the user has fitted it."""
        for place, step in enumerate(self.lists.preprocess):
            if isinstance(step, FittedStep) and not step.is_fitted_by_user:
                fit_step(step, self._images_at(place, step), self.cache)

    def _images_at(self, place: int, step: FittedStep) -> TrainingImages:
        (nothing,), augmented = self.stored.views, step.fit_on == "augmented"
        steady = self.lists.for_evaluation(nothing.takes, place)
        earlier = self.lists.preprocess[:place] if augmented else steady
        first = self.lists.in_order(augmented=augmented)[0] if self.lists.augment_first else []
        name = f"Fitting {name_of(step)}"

        def read() -> tuple[Iterator[Tensor], Affine]:
            compiled = compile_lists(
                nothing.takes, first, earlier, training=augmented, num_classes=self.num_classes
            )
            # The moments after a last affine map follow from those before it, which stay integers.
            before, last = compiled.split_linear_end()
            if isinstance(last, Affine):
                return self._one_pass(before, name), last
            return self._one_pass(compiled, name), Affine.of(nothing.takes.device)

        key = None
        with suppress(UnstableError):
            steps = identity([nothing.takes.whitened, first, earlier])
            key = f"{self.stored.split.fingerprint} {steps}"
        flipped = any(map(_flips_half, [*first, *earlier]))
        count = len(self.stored.split)
        return TrainingImages(
            read, lambda: self._one_pass(nothing, name), count, flipped, steady, key
        )

    def _one_pass(self, compiled: CompiledTransforms, name: str) -> Iterator[Tensor]:
        """All images, with draws that depend on neither the seed nor the batch size."""
        count, size = len(self.stored.split), images_per_chunk([compiled.most_values])
        # Shuffled, so that MixUp meets other classes.
        order = np.random.RandomState(0).permutation(count) if compiled.stages else np.arange(count)
        plans = [BatchPlan(order[n : n + size], [0, n // size]) for n in range(0, count, size)]
        batches = make_batches(replace(self.stored, views=[compiled]), plans, workers=self.workers)
        for batch in tqdm(batches, name, len(plans), leave=False, disable=None):
            yield batch.views[0]
