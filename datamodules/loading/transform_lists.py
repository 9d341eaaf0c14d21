"""A DataModule's three lists of steps: their order, what each fit sees, and their compiled form."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..ops.affine import Affine
from ..storage.cache import Cache
from ..storage.fingerprints import UnstableError, identity
from ..transforms import AlternatingFlip
from ..transforms.compiled import CompiledTransforms
from ..transforms.draws import Draws
from ..transforms.per_image import NORMALIZERS
from ..transforms.pipeline import finish
from ..transforms.registry import Step, flatten, torchvision_classes, walk
from ..whitening import ContrastNormalize, FittedStep
from ..whitening.base import images_per_pass
from ..whitening.fitting import TrainingImages, fit_step
from .placement import PlacedSplit


def _flips_half(step: Step) -> bool:
    flips = type(step) in torchvision_classes("RandomHorizontalFlip")
    return (flips and getattr(step, "p", None) == 0.5) or isinstance(step, AlternatingFlip)


@dataclass
class TransformLists:
    augment: list[Step]
    preprocess: list[Step]
    eval_transform: list[Step]
    augment_first: bool

    @classmethod
    def of(
        cls, augment: Any, preprocess: Any, eval_transform: Any, augment_first: bool
    ) -> "TransformLists":
        transforms = cls(
            flatten(augment), flatten(preprocess), flatten(eval_transform), augment_first
        )
        for name, others in (("augment", "validation"), ("eval_transform", "training")):
            for step in walk(getattr(transforms, name)):
                if isinstance(step, (*NORMALIZERS, FittedStep, ContrastNormalize)):
                    raise ValueError(
                        f"{type(step).__name__} in `{name}` would leave {others} images "
                        "unnormalized. Put it in `preprocess`, which runs on all batches."
                    )
        nested = [step for step in walk(transforms.preprocess) if isinstance(step, FittedStep)]
        if len(set(nested)) != len(nested) or len(nested) != len(transforms.fitted_steps):
            raise ValueError("Each fitted step must stand once, and directly, in `preprocess`.")
        return transforms

    @property
    def fitted_steps(self) -> list[FittedStep]:
        return [step for step in self.preprocess if isinstance(step, FittedStep)]

    def in_order(self, *, augmented: bool) -> list[list[Step]]:
        """The lists that a batch passes, in order."""
        lists = [self.augment if augmented else self.eval_transform, self.preprocess]
        return lists if self.augment_first else lists[::-1]

    def fit(
        self, store: PlacedSplit, start: CompiledTransforms, cache: Cache, data_key: str
    ) -> None:
        """Fit each step on what the steps before it give for the images in `store`."""
        for place, step in enumerate(self.preprocess):
            if isinstance(step, FittedStep):
                augmented = step.fit_on == "augmented"
                first = self.in_order(augmented=augmented)[0] if self.augment_first else []
                lists = [first, self.preprocess[:place]]
                fit_step(step, _training_images(step, lists, store, start, data_key), cache)


def _training_images(
    step: FittedStep,
    lists: list[list[Step]],
    store: PlacedSplit,
    start: CompiledTransforms,
    data_key: str,
) -> TrainingImages:
    def read() -> tuple[Iterator[Tensor], Affine]:
        chain = finish(start.branch(), *lists)
        # The moments after a last affine stage follow from those before it, which stay integers.
        affine = Affine.of(chain.device)
        if chain.stages and isinstance(chain.stages[-1].op, Affine):
            affine = chain.stages.pop().op  # type: ignore[assignment]
        return _one_pass(store, chain, type(step).__name__), affine

    def stored() -> Iterator[Tensor]:
        return _one_pass(store, start, type(step).__name__)

    key = None
    with suppress(UnstableError):
        key = identity([data_key, start.whitened, lists])
    flipped = any(_flips_half(earlier) for steps in lists for earlier in steps)
    return TrainingImages(read, stored, len(store), flipped, lists[1], key)


def _one_pass(store: PlacedSplit, chain: CompiledTransforms, name: str) -> Iterator[Tensor]:
    """All images through `chain`, with draws that depend on neither the seed nor the batch size."""
    # Shuffled, so that MixUp meets other classes.
    order = torch.from_numpy(np.random.RandomState(0).permutation(len(store)))
    order = order if chain.stages else torch.arange(len(store))
    batches = order.split(images_per_pass(store.images.shape[1:]))
    readers = tqdm(
        store.readers(batches), f"Fitting {name}", len(batches), leave=False, disable=None
    )
    for number, read in enumerate(readers):
        images, labels = read()
        yield chain(images, Draws([0, number], labels, batches[number]))
