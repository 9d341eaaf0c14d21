"""Tone curves: each channel's values pass a function. All take uint8, or floats in 0–1.

A setting is a tensor that broadcasts to (N, 1, 1, 1).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .containers import append_sometimes
from .contract import Kernel
from .fixed import Function
from .pixels import clamped_like, to_bytes
from .registry import adapts


def invert(images: Tensor) -> Tensor:
    return 1 - images if images.is_floating_point() else ~images


def solarize(images: Tensor, thresholds: Tensor) -> Tensor:
    """Inverts the values from the threshold upward."""
    # A CPU vectorizes a comparison in place and this arithmetic, but neither `>=` nor `where`.
    if images.is_floating_point():
        return images.lerp(invert(images), images.detach().clone().ge_(thresholds))
    return images.clone().ge_(thresholds.ceil().byte()).mul_(255).bitwise_xor_(images)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    """Keeps each value's highest bits."""
    levels = bits.exp2().round_()
    if images.is_floating_point():
        return images.mul(levels).floor_().clamp_min_(0).clamp_max_(levels - 1).div_(levels)
    return images & (256 - 256 / levels).byte()


def autocontrast(images: Tensor) -> Tensor:
    """Stretches each channel to the whole range. One of a single value stays."""
    values, top = images.float(), 1 if images.is_floating_point() else 255
    lowest = values.amin((2, 3), keepdim=True)
    spread = values.amax((2, 3), keepdim=True) - lowest
    varies = spread > 0
    stretched = values.sub(lowest * varies).div_(torch.where(varies, spread * (1 / top), 1))
    return clamped_like(images, stretched)


def equalize(images: Tensor) -> Tensor:
    """Flattens each channel's histogram of 256 levels, by Pillow's rule."""
    if images.is_floating_point():
        return equalize(to_bytes(images.mul(255.999).clamp_(0, 255))).float().mul_(1 / 255)
    planes = images.flatten(2)
    levels = planes.long()
    counts = torch.zeros(*planes.shape[:2], 256, dtype=torch.int32, device=images.device)
    counts.scatter_add_(2, levels, counts.new_ones(1).expand_as(levels))
    darker = counts.cumsum(2, dtype=torch.int32).sub_(counts).float()
    # The pixels that are darker than the brightest are spread over 255 levels, `step` on each.
    step = darker.gather(2, planes.amax(2, keepdim=True).long()).div_(255).floor_()
    table = darker.add_(step.mul(0.5).floor_()).div_(step.clamp_min(1)).clamp_max_(255)
    same = torch.arange(256, dtype=torch.float32, device=images.device)
    table.lerp_(same, (step == 0).float())
    return to_bytes(table).gather(2, levels).view(images.shape)


@dataclass(eq=False)
class WithSetting(Kernel):
    """A function of images and a setting, which is the same for all."""

    function: Callable[[Tensor, Tensor], Tensor]
    setting: float

    def prepare(self) -> tuple[Any, ...]:
        return (np.full(1, self.setting, np.float32),)

    def apply(self, images: Tensor, setting: Tensor) -> Tensor:
        return self.function(images, setting)


_WITHOUT_SETTING = {
    "RandomInvert": invert,
    "RandomAutocontrast": autocontrast,
    "RandomEqualize": equalize,
}


@adapts(*_WITHOUT_SETTING)
def random_curve(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    append_sometimes(builder, step, Function(_WITHOUT_SETTING[name_of(step)]))


@adapts("RandomPosterize")
def random_posterize(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    if step.bits not in range(9):
        raise ValueError(f"RandomPosterize's bits must be from 0 to 8, got {step.bits}.")
    append_sometimes(builder, step, WithSetting(posterize, step.bits))


@adapts("RandomSolarize")
def random_solarize(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    threshold, top = step.threshold, 255 if builder.eight_bit else 1
    if not 0 <= threshold <= top or (builder.eight_bit and 0 < threshold < 1):
        raise ValueError(
            f"RandomSolarize has threshold {threshold}, but pixels are 0–{top} at that point. "
            "Values are in 8-bit units until a conversion such as ToTensor, and in 0–1 after it."
        )
    threshold *= (1 if builder.sample.is_floating_point() else 255) / top
    append_sometimes(builder, step, WithSetting(solarize, threshold))
