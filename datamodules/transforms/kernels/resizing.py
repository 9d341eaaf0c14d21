"""Resizing, and cropping with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as TF

from ...ops.blocks import in_blocks
from .boxes import draw_boxes, find_boxes
from .builder import Builder, name_of
from .constants import Constants
from .contract import Drawn, Kernel, take
from .crops import Flip
from .fixed import Function
from .index_maps import Gather
from .pixels import rounded_like
from .registry import adapts
from .separable import Taps, filter_across, filter_down
from .warps import interpolation_of


def _cubic(distance: np.ndarray, slope: float) -> np.ndarray:
    """Keys' cubic convolution kernel, which has this slope at 1."""
    near = ((slope + 2) * distance - slope - 3) * distance**2 + 1
    far = slope * (distance - 1) * np.maximum(2 - distance, 0) ** 2
    return np.asarray(np.where(distance < 1, near, far))


def _taps(length: int, outputs: int, mode: str, antialias: bool) -> tuple[np.ndarray, np.ndarray]:
    """The places and weights (outputs, taps) with which `interpolate` resizes `length` pixels."""
    if mode.startswith("nearest"):  # in float32, so that ties fall as they do in torch
        points = np.arange(outputs, dtype=np.float32) + (0.5 if mode == "nearest-exact" else 0)
        places = np.floor(points[:, None] * (np.float32(length) / outputs))
        return places.clip(0, length - 1), np.ones((outputs, 1))
    centres = (np.arange(outputs)[:, None] + 0.5) * (length / outputs) - 0.5
    stretch = max(length / outputs, 1) if antialias else 1
    reach = stretch * (2 if mode == "bicubic" else 1)
    places = np.floor(centres - reach) + 1 + np.arange(ceil(2 * reach))
    distance = np.abs(places - centres) / stretch
    slope = -0.5 if antialias else -0.75
    weights = _cubic(distance, slope) if mode == "bicubic" else np.maximum(1 - distance, 0)
    inside = places.clip(0, length - 1)
    if antialias:  # which drops the taps beyond the border, where the other repeats the border
        weights *= places == inside
    return inside, weights / weights.sum(1, keepdims=True)


class _TapTable:
    """The taps that resize any length up to `side` to `outputs`, forward and mirrored."""

    def __init__(self, side: int, outputs: int, mode: str, antialias: bool) -> None:
        each = [_taps(length, outputs, mode, antialias) for length in range(1, side + 1)]
        self._counts = [places.shape[1] for places, _ in each]
        shape = side, 2, outputs, self._counts[-1]
        places, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        for row, count in enumerate(self._counts):
            for table, own in zip((places, weights), each[row], strict=True):
                table[row, ..., :count] = own, own[::-1]
        self._tables = Constants(*(table.reshape(-1, *shape[2:]) for table in (places, weights)))

    def prepare(self, starts: np.ndarray, lengths: np.ndarray, mirrored: np.ndarray) -> Any:
        return starts[:, None, None], 2 * (lengths - 1) + mirrored, self._counts[lengths.max() - 1]

    def select(self, starts: Tensor, rows: Tensor, count: int) -> Taps:
        places, weights = (
            t.index_select(0, rows)[..., :count] for t in self._tables.on(rows.device)
        )
        return places + starts, weights


_tap_table = lru_cache(8)(_TapTable)  # a list is compiled several times


@dataclass
class ResizedCrop(Kernel):
    """Resizes a random box. Flips that follow only reverse its taps, at no cost."""

    image_size: tuple[int, ...]
    scale: Sequence[float]
    ratio: Sequence[float]
    taps: Sequence[_TapTable]  # down, across
    bicubic: bool
    clamps_twice: bool  # 8-bit bicubic overshoots: after each axis, or only at the end
    flips: list[Flip] = field(default_factory=list)
    blockwise = False  # `apply` makes its own blocks, so that the boxes are found only once

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return draw_boxes(rng, count), *(flip.draw(rng, count) for flip in self.flips)

    def _boxes(self, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Corners and sides, (N, 2) each. Where no try fits, the box is central."""
        height, width = size = self.image_size
        ratio = min(max(width / height, min(self.ratio)), max(self.ratio))
        central = np.maximum(np.minimum(size, [round(width / ratio), round(height * ratio)]), 1)

        def fits(h: np.ndarray, w: np.ndarray) -> np.ndarray:
            return (w > 0) & (w <= width) & (h > 0) & (h <= height)

        corner, sides, found = find_boxes(
            drawn, size, self.scale, [1 / r for r in self.ratio], fits
        )
        corner[~found], sides[~found] = (size - central) // 2, central
        return corner, sides

    def prepare(self, boxes: np.ndarray, *coins: Drawn) -> tuple[Any, ...]:
        corner, sides = self._boxes(boxes)
        mirrored = np.zeros_like(sides)
        for flip, (flipped,) in zip(self.flips, coins, strict=True):
            mirrored[:, 0 if flip.vertical else 1] ^= flipped
        axes = zip(self.taps, corner.T, sides.T, mirrored.T, strict=True)
        return tuple(table.prepare(*own) for table, *own in axes)

    def apply(self, images: Tensor, *axes: Any) -> Tensor:
        down, across = (table.select(*own) for table, own in zip(self.taps, axes, strict=True))
        overshoots = self.bicubic and not images.is_floating_point()

        def resize(block: Tensor, rows: slice) -> Tensor:
            values = filter_across(block, take(across, rows))
            if overshoots and self.clamps_twice:
                values.clamp_(0, 255).round_()
            values = filter_down(values, take(down, rows))
            return rounded_like(block, values.clamp_(0, 255) if overshoots else values)

        return in_blocks(resize, images, images.shape[1] * down[0].shape[1] * across[0].shape[1])

    def fuse(self, after: Kernel) -> Kernel | None:
        maps = [index_map for index_map, _ in after.maps] if isinstance(after, Gather) else []
        flips = [index_map for index_map in maps if isinstance(index_map, Flip)]
        return replace(self, flips=self.flips + flips) if maps and maps == flips else None


def _resize(images: Tensor, **options: Any) -> Tensor:
    images = images.contiguous(memory_format=torch.channels_last)  # twice as fast in it
    resized: Tensor = TF.resize(images, **options)
    return resized


def _works_on_tensors(step: Any) -> bool:
    return interpolation_of(step) in ("nearest", "nearest-exact", "bilinear", "bicubic")


@adapts("Resize", covers=_works_on_tensors)
def resize(step: Any, builder: Builder) -> None:
    options = {name: getattr(step, name) for name in ("size", "interpolation", "max_size")}
    function = partial(_resize, antialias=bool(step.antialias), **options)
    builder.append(Function(function, blockwise=False), name_of(step))


@adapts("RandomResizedCrop", covers=_works_on_tensors)
def random_resized_crop(step: Any, builder: Builder) -> None:
    size, mode = builder.shape[1:], interpolation_of(step)
    axes = zip(size, step.size, strict=True)
    crop = ResizedCrop(
        size,
        step.scale,
        step.ratio,
        [_tap_table(side, outputs, mode, bool(step.antialias)) for side, outputs in axes],
        bicubic=mode == "bicubic",
        clamps_twice=isinstance(step, v2.Transform),
    )
    builder.append(crop, name_of(step))
