"""The images that a step is fitted on, as passes that can be repeated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.devices import free_memory
from .base import images_per_chunk, unit_scale


@dataclass
class TrainingImages:
    """The training split, as it reaches a step.

    Attributes:
        read: Starts a pass. The images are `affine(batch)`, so 8-bit batches can stay integers.
        stored: Starts a pass over the same images as they are stored, before any step.
        count: The number of images.
        flipped: Whether an earlier step mirrors half of them.
        earlier: The steps of `preprocess` that stand before this one. None if that is unknown.
        key: Text that is equal only for equal passes, or None if that can't be known.
    """

    read: Callable[[], tuple[Iterator[Tensor], Affine]]
    stored: Callable[[], Iterator[Tensor]]
    count: int
    flipped: bool
    earlier: Sequence[object] | None
    key: str | None

    @classmethod
    def of(cls, images: Tensor) -> Self:
        """A tensor (N, C, H, W): uint8 is read as 0–1, floats as they are."""

        def stored() -> Iterator[Tensor]:
            yield from images.split(images_per_chunk(images.shape[1:]))

        return cls(lambda: (stored(), unit_scale(images)), stored, len(images), False, None, None)

    def as_tensor(self) -> Tensor:
        """One pass, as float32 (N, C, H, W) on the host."""
        batches, affine = self.read()
        first = next(batches)
        if (needed := 4 * self.count * first[0].numel()) > free_memory():
            raise ValueError(
                f"A step with its own `fit` gets all {self.count:,} images at once, and their "
                f"{needed / 1e9:,.1f} GB are past the free memory. Fit it yourself on some of "
                "them, and it will be used as it is."
            )
        return joined((affine(batch).float() for batch in chain([first], batches)), self.count)


def joined(batches: Iterator[Tensor], count: int) -> Tensor:
    """`count` images as one tensor on the host. Unlike `torch.cat`, it holds them only once."""
    first = next(batches)
    images, filled = torch.empty(count, *first.shape[1:], dtype=first.dtype), 0
    for batch in chain([first], batches):
        images[filled : filled + len(batch)] = batch
        filled += len(batch)
    return images
