"""Colour and grey. On uint8 they round down after each change, as torchvision does."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .containers import append_sometimes, sorting
from .contract import Drawn, Kernel, between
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


def hue_offsets(turns: np.ndarray) -> np.ndarray:
    """(N, 3, 1, 1): how far red's hue, once turned, lies from each channel's.

    Hues are in sides of the colour hexagon, from −3 to 3, with green at 2 and blue at −2.
    """
    offsets = 6 * turns.astype(np.float32) - np.array([[0], [2], [-2]], np.float32)
    return np.asarray(offsets - 6 * np.rint(offsets / 6)).T[..., None, None]


def turn_hue(images: Tensor, offsets: Tensor, *, as_bytes: bool) -> Tensor:
    """Rotate the hue, which keeps each pixel's largest and smallest channel value."""
    red, green, blue = images.split(1, dim=1)
    top = torch.maximum(torch.maximum(red, green), blue)
    bottom = torch.minimum(torch.minimum(red, green), blue)
    # The way round the hexagon from red: up to 3 sides, through green or through blue.
    hue = (green + blue).sub_(red).add_(top).sub_(bottom, alpha=2)
    hue = hue.div_((top - bottom).clamp_min_(1e-12)).copysign_(green - blue)
    # A channel is at the top within one side of its own hue, and at the bottom from two sides away.
    shares = (hue + offsets).abs_().sub_(3).abs_().sub_(1).clamp_(0, 1)
    turned = torch.lerp(bottom, top, shares)
    return turned.mul_(255.999 / 255).floor_() if as_bytes else turned


def blend_weights(changes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(…, 3, 1, 1, 1), for a change of brightness (0), contrast (1) or saturation (2) in each."""
    rest = 1 - factors
    weights = np.array([factors, rest * (changes == 1), rest * (changes == 2)], np.float32)
    return np.moveaxis(weights, 0, -1)[..., None, None, None]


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

    def __post_init__(self) -> None:
        count, self._changes = len(self.ranges), np.array([*self.ranges])
        self._blends = last = count - (HUE in self.ranges)
        # An order lists places in `ranges`. With no hue there, all blends count as before it.
        before_hue = {order: (*order, last).index(last) for order in permutations(range(count))}
        self.orders = sorted(before_hue, key=before_hue.__getitem__)
        self._before_hue = np.sort([*before_hue.values()])
        self._blend_orders = np.array([[n for n in o if n < last] for o in self.orders], np.intp)

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return rng.random(count), rng.random((count, len(self.ranges)), np.float32)

    def prepare(self, choice: np.ndarray, luck: np.ndarray) -> tuple[Any, ...]:
        """Sorted by how many blends precede their hue, the images of each step are one slice."""
        picked = (choice * len(self.orders)).astype(np.uint8)
        order, back = sorting(picked)
        picked, luck = picked[order].astype(np.intp), luck.take(order, 0)
        factors = np.array(list(map(between, luck.T, self.ranges.values())))
        picks = self._blend_orders.T.take(picked, 1)
        weights = blend_weights(self._changes[picks], np.take_along_axis(factors, picks, 0))
        cuts = self._before_hue[picked].searchsorted(range(self._blends), "right").tolist()
        offsets = hue_offsets(factors[-1]) if HUE in self.ranges else None
        return order, back, weights, cuts, offsets

    def apply(
        self,
        images: Tensor,
        order: Tensor,
        back: Tensor,
        weights: Tensor,
        cuts: list[int],
        offsets: Tensor | None,
    ) -> Tensor:
        as_bytes, values = not images.is_floating_point(), images.index_select(0, order).float()
        for number, cut in enumerate(cuts):
            if cut < len(values):
                blend_(values[cut:], weights[number, cut:], as_bytes=as_bytes)
        if offsets is not None:
            values = turn_hue(values, offsets, as_bytes=as_bytes)
        for number, cut in enumerate(cuts):
            if cut:
                blend_(values[:cut], weights[number, :cut], as_bytes=as_bytes)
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
