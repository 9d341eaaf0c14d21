"""What the steps take: batches of images, as 8-bit pixels or floats."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ..ops.affine import Affine

Shape = tuple[int, ...]
Statistics = dict[str, Tensor]
Operator = Callable[[Tensor], Tensor]

VALUES_PER_CHUNK = 2**20  # a chunk this size stays in the CPU's cache


class ShapeError(ValueError):
    """The images are unlike those of the fit."""


def images_per_chunk(shape: Iterable[int]) -> int:
    return max(1, VALUES_PER_CHUNK // torch.Size(list(shape)).numel())


def check_batch(images: Tensor) -> None:
    if not isinstance(images, Tensor) or images.ndim != 4:
        found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
        raise ValueError(f"Expected a tensor of images (N, C, H, W), got {found}.")
    if images.dtype != torch.uint8 and not images.is_floating_point():
        raise ValueError(f"Expected uint8 or floating-point images, got {images.dtype}.")


def unit_scale(images: Tensor) -> Affine:
    """The map from stored values to what steps work on: uint8 becomes 0–1, floats stay."""
    dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
    return Affine.of(images.device, dtype, scale=1 / 255 if images.dtype == torch.uint8 else 1.0)


def as_floats(images: Tensor) -> Tensor:
    return images if images.is_floating_point() else unit_scale(images)(images)


def on_batch_or_image(operator: Operator, images: Tensor) -> Tensor:
    """Run an operator for batches on images (N, C, H, W), or on one image (C, H, W)."""
    single = isinstance(images, Tensor) and images.ndim == 3
    batch = images[None] if single else images
    check_batch(batch)
    result = operator(batch)
    return result[0] if single else result
