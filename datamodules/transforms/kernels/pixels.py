"""Pixels between kernels: uint8 means 0–255, and floats mean 0–1 until a step normalizes them."""

from collections.abc import Sequence

import torch
from torch import Tensor


def to_bytes(values: Tensor) -> Tensor:
    """Floats in 0–255 as uint8, rounded down. Through int16 a CPU converts them in vectors."""
    return values.short().byte()


def rounded_like(images: Tensor, values: Tensor) -> Tensor:
    """Float `values`, which it overwrites, rounded to uint8 if the `images` are uint8."""
    return values if images.is_floating_point() else to_bytes(values.round_())


def clamped_like(images: Tensor, values: Tensor) -> Tensor:
    """Float `values`, which it overwrites, in the range and dtype of the `images`."""
    return values.clamp_(0, 1) if images.is_floating_point() else to_bytes(values.clamp_(0, 255))


def quantize(images: Tensor) -> Tensor:
    """Floats in 0–1 as uint8."""
    return to_bytes(images.mul(255).round_().clamp_(0, 255))


def probe_images(count: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Noisy ramps that span the pixel range, for finding out what a step does."""
    noise = torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
    pixels = ((noise + torch.linspace(0, 1, shape[-1])) * 127.5).round()
    return pixels.to(dtype) if dtype == torch.uint8 else pixels / 255
