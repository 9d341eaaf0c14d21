"""Colour and grey. On uint8 they round down after each change, as torchvision does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .containers import append_sometimes, sorting
from .contract import Drawn, Kernel
from .fixed import Function
from .pixels import to_bytes
from .registry import adapts

CHANGES = "brightness", "contrast", "saturation", "hue"
HUE = CHANGES.index("hue")


def luma(images: Tensor) -> Tensor:
    """(N, 1, H, W) from floats."""
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def to_grey(images: Tensor, channels: int) -> Tensor:
    grey = luma(images.float())
    return (grey if images.is_floating_point() else to_bytes(grey)).expand(-1, channels, -1, -1)


def turn_hue_(images: Tensor, turns: Tensor, *, as_bytes: bool) -> Tensor:
    """Rotate the hue in place, which keeps each pixel's largest and smallest channel value."""
    red, green, blue = images.split(1, dim=1)
    top = torch.maximum(torch.maximum(red, green), blue)
    bottom = torch.minimum(torch.minimum(red, green), blue)
    chroma = top - bottom
    # The way round the colour hexagon from red: up to 3 sides, through green or through blue.
    hue = (green - bottom).add_(blue - bottom).add_(top - red).div_(chroma.clamp_min(1e-12))
    hue = torch.add(turns, hue.copysign_(green - blue), alpha=1 / 6)
    hue = hue.sub_(hue.floor()).mul_(6)
    # Green is at the top within one side of its place, 2, and at the bottom from two sides away.
    # So is blue around 4. Red does the opposite around 3.
    for channel, place in ((green, 2), (blue, 4), (red, 3)):
        away = hue.sub(place).abs_().sub_(1).clamp_(0, 1)
        start, sign = (bottom, 1) if channel is red else (top, -1)
        channel.copy_(torch.addcmul(start, away, chroma, value=sign))
    return images.mul_(255.999 / 255).floor_() if as_bytes else images


def blend_weights(changes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(N, 3, 1, 1, 1), for a change of brightness (0), contrast (1) or saturation (2) in each."""
    rest = 1 - factors
    weights = np.array([factors, rest * (changes == 1), rest * (changes == 2)], np.float32)
    return weights.T[..., None, None, None]


def blend_(images: Tensor, weights: Tensor, *, as_bytes: bool) -> Tensor:
    """A weighted sum of each image, its mean grey and its grey image, in place.

    The images are floats in 0–255 (`as_bytes`) or in 0–1.
    """
    of_image, of_mean, of_grey = weights.unbind(1)
    grey = luma(images).floor_() if as_bytes else luma(images)
    mean = grey.mean((2, 3), keepdim=True).mul_(of_mean)
    images.mul_(of_image).add_(grey.mul_(of_grey).add_(mean))
    return images.clamp_(0, 255).floor_() if as_bytes else images.clamp_(0, 1)


@dataclass
class Jitter(Kernel):
    """Applies each change once, with a factor from its range, in each image's own order."""

    ranges: dict[int, Sequence[float]]  # by the change's place in CHANGES, in that order

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (rng.random((count, 2, len(self.ranges))),)

    def prepare(self, luck: np.ndarray) -> tuple[Any, ...]:
        """Sorted by how many blends precede their hue, the images of each step are one slice."""
        changes, (lows, highs) = np.array([*self.ranges]), np.array([*self.ranges.values()]).T
        factors, ranks = lows + (highs - lows) * luck[:, 0], luck[:, 1]
        blends = len(self.ranges) - (HUE in self.ranges)
        before_hue = (ranks[:, :blends] < ranks[:, blends:].min(1, keepdims=True, initial=1)).sum(1)
        order, back = sorting(before_hue.astype(np.uint8))
        turns, picks = factors[order, blends:], ranks[order, :blends].argsort(1).T
        weights = [blend_weights(changes[pick], factors[order, pick]) for pick in picks]
        cuts = np.bincount(before_hue, minlength=blends).cumsum().tolist()
        pairs = list(zip(weights, cuts, strict=False))
        early = tuple((slice(cut, None), own[cut:]) for own, cut in pairs if cut < len(order))
        late = tuple((slice(cut), own[:cut]) for own, cut in pairs if cut)
        return order, back, early, turns[..., None, None], late

    def apply(
        self, images: Tensor, order: Tensor, back: Tensor, early: Any, turns: Tensor, late: Any
    ) -> Tensor:
        as_bytes, values = not images.is_floating_point(), images.index_select(0, order).float()
        for rows, weights in early:
            blend_(values[rows], weights, as_bytes=as_bytes)
        if HUE in self.ranges:
            turn_hue_(values, turns, as_bytes=as_bytes)
        for rows, weights in late:
            blend_(values[rows], weights, as_bytes=as_bytes)
        return (to_bytes(values) if as_bytes else values).index_select(0, back)


@adapts("Grayscale")
def grayscale(step: Any, builder: Builder) -> None:
    builder.require_color_or_grey(step)
    channels = step.num_output_channels
    builder.append(Function(lambda images: to_grey(images, channels)), name_of(step))


@adapts("RandomGrayscale")
def random_grayscale(step: Any, builder: Builder) -> None:
    builder.require_color_or_grey(step)
    grey = Function(lambda images: to_grey(images, images.shape[1]))
    append_sometimes(builder, step, grey)


@adapts("ColorJitter")
def color_jitter(step: Any, builder: Builder) -> None:
    builder.require_pixels(step)
    builder.require_color_or_grey(step)
    changes = CHANGES if builder.shape[0] == 3 else CHANGES[:2]
    ranges = {n: bounds for n, name in enumerate(changes) if (bounds := getattr(step, name))}
    if ranges:
        builder.append(Jitter(ranges), name_of(step))
