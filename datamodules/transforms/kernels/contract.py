"""What a kernel is: parameters drawn on the host, then a pure function on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...ops.devices import upload

# Arrays with a row for each image. A kernel that holds others nests their tuples in its own.
Drawn = tuple[Any, ...]


class Kernel:
    """A transform of whole batches, with a random draw for each image.

    A subclass writes `apply`, and `draw` if it is random. Those two are all that a user's needs.
    """

    # Whether each image's result depends on that image alone, so that a CPU may work in blocks.
    blockwise = True
    # Whether it holds nothing that is bound to one device, so that the host may run it instead.
    portable = True
    # Whether black and white stay where they are, as under any augmentation.
    keeps_scale = True

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        """Arrays with a row for each of `count` images, drawn from `rng` alone."""
        return ()

    def apply(self, images: Tensor, /, *parameters: Any, **unused: Any) -> Tensor:
        """New images (N, C, H, W), given the drawn arrays as tensors on the images' device.

        It draws nothing, uploads nothing, reads nothing back, and leaves `images` as they are.
        """
        raise NotImplementedError

    def prepare(self, *drawn: Any, **unused: Any) -> tuple[Any, ...]:
        """The arguments of `apply`, from the joined draws of many batches.

        This runs on the host, once for a pass, so arithmetic on the draws is cheaper here than in
        `draw`. Arrays in the result are uploaded; other values reach `apply` as they are.
        """
        return drawn

    def apply_with_labels(
        self, images: Tensor, labels: Tensor | None, /, *parameters: Any, **unused: Any
    ) -> tuple[Tensor, Tensor | None]:
        return self.apply(images, *parameters), labels

    def fuse(self, after: "Kernel") -> "Kernel | None":
        """One kernel that does the work of this one and then of `after`, if there is one."""
        return None

    def __call__(self, image: Tensor) -> Tensor:
        """One image (C, H, W), with a draw from torch's generator, as in a `Compose`."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        parameters = upload(self.prepare(*as_tuple(self.draw(rng, 1))), image.device)
        return self.apply(image[None], *parameters)[0]


class BatchGenerator(np.random.Generator):
    """The generator of one batch, with what a kernel may know about that batch.

    Attributes:
        key: The seed, then whatever tells this batch from others. The draws depend on it alone.
        positions: Each image's place in its split, where it has one.
        epoch: The epoch, from 0.
    """

    def __init__(
        self, key: Sequence[int], positions: np.ndarray | None = None, epoch: int = 0
    ) -> None:
        words = np.array(key, np.uint32) if max(key) < 2**32 else key  # the same seed, but sooner
        super().__init__(np.random.SFC64(words))
        self.key, self.positions, self.epoch = key, positions, epoch


def as_tuple(drawn: Any) -> Drawn:
    """A user's `draw` may return one array alone."""
    return tuple(drawn) if isinstance(drawn, tuple | list) else (drawn,)


def between(luck: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    """Uniform numbers in 0–1, moved to between two bounds, which come in either order."""
    return np.asarray(min(bounds) + (max(bounds) - min(bounds)) * luck)


def draw_bits(rng: np.random.Generator, pairs: int) -> np.ndarray:
    """(pairs, 2) uint32. With `below`, it is `rng.integers` without the cost of each call."""
    return rng.bit_generator.random_raw(pairs).view(np.uint32).reshape(pairs, 2)


def below(bits: np.ndarray, limits: Any) -> np.ndarray:
    """32 random bits as a whole number from 0 up to, but without, its limit."""
    return np.asarray(bits * np.asarray(limits, np.int64) >> 32)


def join(batches: Sequence[Any]) -> Any:
    """The draws of several batches as those of one."""
    if isinstance(batches[0], tuple):
        return tuple(join(parts) for parts in zip(*batches, strict=True))
    return np.concatenate(batches) if len(batches) > 1 else batches[0]


def take(drawn: Any, rows: np.ndarray | slice) -> Any:
    """The draws of some of the images."""
    return tuple(take(part, rows) for part in drawn) if isinstance(drawn, tuple) else drawn[rows]
