"""Colour and grey. On uint8 they round down after each change, as torchvision does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .containers import Choice
from .contract import Drawn, Kernel, between
from .fixed import Function
from .pixels import to_bytes
from .registry import adapts


def luma(images: Tensor) -> Tensor:
    """(N, 1, H, W) from floats."""
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def to_grey(images: Tensor, channels: int) -> Tensor:
    grey = luma(images.float())
    return (grey if images.is_floating_point() else to_bytes(grey)).expand(-1, channels, -1, -1)


def turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate the hue, which keeps each pixel's largest and smallest channel value."""
    red, green, blue = images.split(1, dim=1)
    top = torch.maximum(torch.maximum(red, green), blue)
    bottom = torch.minimum(torch.minimum(red, green), blue)
    chroma = top - bottom
    # The way round the colour hexagon from red: up to half a turn, on green's side or on blue's.
    hue = (green - bottom).add_(blue - bottom).add_(top - red).div_(chroma.clamp_min(1e-12))
    hue = torch.add(turns, hue.copysign_(green - blue), alpha=1 / 6)
    # A channel is at the top within a sixth of a turn of its primary, at the bottom from a third.
    away = hue - torch.arange(3, device=images.device).view(3, 1, 1) / 3
    fall = away.sub_(away.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return torch.addcmul(top, fall, chroma, value=-1)


def adjust(change: str, images: Tensor, factors: Tensor, *, as_bytes: bool) -> Tensor:
    """One of ColorJitter's changes, on floats in 0–255 (`as_bytes`) or 0–1. May work in place."""
    if change == "hue":
        images = turn_hue(images, factors)
        return images.mul_(255.999 / 255).floor_() if as_bytes else images
    if change == "brightness":
        images.mul_(factors)
    else:
        grey = luma(images).floor_() if as_bytes else luma(images)
        grey = grey.mean((2, 3), keepdim=True) if change == "contrast" else grey
        images.mul_(factors).add_(grey.mul_(1 - factors))
    return images.clamp_(0, 255).floor_() if as_bytes else images.clamp_(0, 1)


@dataclass
class Jitter(Kernel):
    """Applies each change once, with a factor from its range, in each image's own order."""

    ranges: dict[str, Sequence[float]]

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        factors = tuple(between(rng, bounds, count) for bounds in self.ranges.values())
        return factors, rng.random((len(factors), count)).T

    def prepare(self, factors: Drawn, ranks: np.ndarray) -> tuple[Any, ...]:
        """For each round and change, the images that take it then, and their factors."""
        return tuple(
            (change, rows, factors[number][rows].reshape(-1, 1, 1, 1))
            for taken in ranks.argsort(1).T
            for number, change in enumerate(self.ranges)
            if len(rows := np.flatnonzero(taken == number))
        )

    def apply(self, images: Tensor, *groups: Any) -> Tensor:
        as_bytes, values = not images.is_floating_point(), images.to(torch.float32, copy=True)
        for change, rows, factors in groups:
            group = adjust(change, values.index_select(0, rows), factors, as_bytes=as_bytes)
            values.index_copy_(0, rows, group)
        return to_bytes(values) if as_bytes else values


@adapts("Grayscale")
def grayscale(step: Any, builder: Builder) -> None:
    builder.require_color_or_grey(step)
    channels = step.num_output_channels
    builder.append(Function(lambda images: to_grey(images, channels)), name_of(step))


@adapts("RandomGrayscale")
def random_grayscale(step: Any, builder: Builder) -> None:
    builder.require_color_or_grey(step)
    grey = Function(lambda images: to_grey(images, images.shape[1]))
    builder.append(Choice([[grey], []], [step.p, 1 - step.p]), name_of(step))


@adapts("ColorJitter")
def color_jitter(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    builder.require_color_or_grey(step)
    changes = ["brightness", "contrast"] + ["saturation", "hue"] * (builder.shape[0] == 3)
    ranges = {change: getattr(step, change) for change in changes}
    builder.append(Jitter({k: v for k, v in ranges.items() if v is not None}), name_of(step))
