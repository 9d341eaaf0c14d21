"""Blurring and sharpening."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .containers import append_sometimes
from .contract import Drawn, Kernel, between
from .crops import padded_position
from .fixed import Function
from .pixels import clamped_like, rounded_like
from .registry import adapts
from .separable import filter_across, filter_down

# Along one axis: each pixel's neighbours (1, side, taps), and each image's weights (N, 1, taps).
Gaussian = tuple[Any, Any]


@cache
def _neighbours(side: int, taps: int) -> np.ndarray:
    places = torch.arange(side, device="cpu")[:, None] + torch.arange(taps, device="cpu")
    return padded_position(places - taps // 2, side, "reflect")[None].int().numpy()


def gaussian(sigmas: np.ndarray, side: int, taps: int) -> Gaussian:
    weights = np.exp(-0.5 * np.square((np.arange(taps) - taps // 2) / sigmas[:, None, None]))
    weights[weights < 1e-12] = 0  # a CPU multiplies subnormal numbers slowly
    return _neighbours(side, taps), weights / weights.sum(2, keepdims=True)


def blur(images: Tensor, down: Gaussian, across: Gaussian) -> Tensor:
    """(N, C, H, W) to floats, with the border reflected."""
    for filter_axis, (places, weights) in ((filter_across, across), (filter_down, down)):
        images = filter_axis(images, (places, weights.expand(images.shape[0], places.shape[1], -1)))
    return images


def check_blur_fits(step: object, taps: Sequence[int], size: Sequence[int]) -> None:
    """Both are (down, across)."""
    if any(count // 2 >= side for count, side in zip(taps, size, strict=True)):
        raise ValueError(
            f"{name_of(step)} blurs over {taps[0]}×{taps[1]} pixels, which is too wide to reflect "
            f"at the border of {size[0]}×{size[1]} images. Lower its kernel_size or sigma."
        )


def sharpen(images: Tensor, factors: Tensor | float) -> Tensor:
    """Factors above 1 move away from a 3×3 smoothing, and those below towards it."""
    values = images.to(torch.float32, copy=True)
    rows = (values[..., :-2, :] + values[..., 1:-1, :]).add_(values[..., 2:, :])
    inner = values[..., 1:-1, 1:-1]  # the border stays
    sums = (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).add_(inner, alpha=4)
    smooth = sums.div_(13) if images.is_floating_point() else sums.div_(13).round_()
    inner += smooth.sub_(inner).mul_(1 - factors)
    return clamped_like(images, values)


@dataclass
class Blur(Kernel):
    image_size: tuple[int, ...]
    taps: Sequence[int]  # down, across
    sigma: Sequence[float]

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (rng.random(count),) if min(self.sigma) < max(self.sigma) else ()

    def prepare(self, luck: Any = (0,)) -> tuple[Any, ...]:
        sigmas = between(np.asarray(luck), self.sigma)
        axes = zip(self.image_size, self.taps, strict=True)
        return tuple(gaussian(sigmas, side, taps) for side, taps in axes)

    def apply(self, images: Tensor, down: Gaussian, across: Gaussian) -> Tensor:
        return rounded_like(images, blur(images, down, across))


@adapts("GaussianBlur")
def gaussian_blur(step: Any, builder: Builder) -> None:
    size, taps = builder.shape[1:], step.kernel_size[::-1]
    check_blur_fits(step, taps, size)
    builder.append(Blur(size, taps, step.sigma), name_of(step))


@adapts("RandomAdjustSharpness")
def random_adjust_sharpness(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    if (factor := step.sharpness_factor) < 0:
        raise ValueError(f"{name_of(step)}'s factor must not be negative, got {factor}.")
    append_sometimes(builder, step, Function(lambda images: sharpen(images, factor)))
