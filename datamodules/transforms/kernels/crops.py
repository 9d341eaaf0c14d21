"""Flips, padding and crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from .builder import Builder, name_of
from .contract import BatchGenerator, Drawn, below, draw_bits
from .fixed import Function
from .index_maps import IndexMap, Places, append_map, clamp_inside, has_plain_fill
from .registry import adapts


@dataclass
class Flip(IndexMap):
    side: int
    vertical: bool = False
    chance: float = 0.5

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (rng.random(count) < self.chance,)

    def prepare(self, flipped: np.ndarray) -> tuple[Any, ...]:
        return (flipped[:, None, None] * np.float32(self.side - 1),)

    def locate(self, y: Tensor, x: Tensor, pivot: Tensor) -> Places:
        # |x − (side − 1)| is x's mirror, and |x − 0| is x.
        return ((y - pivot).abs_(), x, None) if self.vertical else (y, (x - pivot).abs_(), None)


class FlipByEpoch(Flip):
    """Tosses one coin for each image of the data set, and turns it over in every epoch."""

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        if not isinstance(rng, BatchGenerator) or rng.positions is None:
            raise ValueError("AlternatingFlip must know the epoch: use it in a DataModule.")
        return rng.positions, np.full(count, rng.key[0] % 2**32 << 1 | rng.epoch % 2)

    def prepare(self, *drawn: np.ndarray) -> tuple[Any, ...]:
        """The coin is one bit of a hash of the image's position and the seed."""
        positions, seed_and_parity = (array.astype(np.uint64) for array in drawn)
        keys = positions + (seed_and_parity >> 1 << 32)
        for _ in range(2):
            keys = (keys ^ keys >> 32) * np.uint64(0x9E3779B97F4A7C15)
        return super().prepare((keys >> 63 ^ seed_and_parity & 1).astype(bool))


def padded_position(position: Tensor, side: int, mode: str) -> Tensor:
    """The pixel that padding shows at `position`, which may lie outside 0 … side − 1."""
    if mode == "edge" or side == 1:
        return position.clamp(0, side - 1)
    turn = 2 * side - (2 if mode == "reflect" else 1)
    position = position.remainder(turn if mode == "reflect" else turn + 1)
    return torch.minimum(position, turn - position)


@dataclass
class Window(IndexMap):
    """Cuts out `size` at a corner (top, left) from `first` to `last`, and pads what is outside."""

    image_size: tuple[int, ...]
    size: tuple[int, ...]
    first: tuple[int, ...]
    last: tuple[int, ...]
    padding_mode: str

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return () if self.first == self.last else (draw_bits(rng, count),)

    def prepare(self, *bits: np.ndarray) -> tuple[Any, ...]:
        if not bits:
            return self.first
        axes = zip(bits[0].T, self.first, self.last, strict=True)
        starts = (below(own, last - first + 1) + first for own, first, last in axes)
        return tuple(start.astype(np.float32)[:, None, None] for start in starts)

    def locate(self, y: Tensor, x: Tensor, top: Tensor | int, left: Tensor | int) -> Places:
        y, x, (height, width) = y + top, x + left, self.image_size
        bottom, right = self.last[0] + self.size[0], self.last[1] + self.size[1]
        if min(self.first) >= 0 and bottom <= height and right <= width:
            return y, x, None
        if (mode := self.padding_mode) == "constant":
            return clamp_inside(y, x, height, width)
        return padded_position(y, height, mode), padded_position(x, width, mode), None


@adapts("RandomHorizontalFlip", "RandomVerticalFlip")
def random_flip(step: Any, builder: Builder) -> None:
    vertical = name_of(step) == "RandomVerticalFlip"
    append_map(builder, step, Flip(builder.shape[1 if vertical else 2], vertical, step.p))


def _sides(padding: int | Sequence[int] | None) -> tuple[int, ...]:
    """torchvision's one, two or four numbers as left, top, right, bottom."""
    numbers = [padding or 0] if not isinstance(padding, Sequence) else list(padding)
    return tuple(int(number) for number in numbers * (4 // len(numbers)))


def _append_window(
    builder: Builder, step: Any, size: Sequence[int], first: Sequence[int], last: Sequence[int]
) -> None:
    mode = getattr(step, "padding_mode", "constant")
    fill = builder.fill(step, getattr(step, "fill", 0)) if mode == "constant" else None
    window = Window(builder.shape[1:], tuple(size), tuple(first), tuple(last), mode)
    append_map(builder, step, window, size=window.size, fill=fill)


@adapts("Pad", covers=lambda step: has_plain_fill(step) and min(_sides(step.padding)) >= 0)
def pad(step: Any, builder: Builder) -> None:
    left, top, right, bottom = _sides(step.padding)
    size = builder.shape[1] + top + bottom, builder.shape[2] + left + right
    _append_window(builder, step, size, (-top, -left), (-top, -left))


def _covers_crop(step: Any) -> bool:
    # v1 pads twice for pad_if_needed, and a reflection of a reflection is another picture.
    pads_twice = step.padding and step.pad_if_needed and not isinstance(step, v2.RandomCrop)
    return has_plain_fill(step) and min(_sides(step.padding)) >= 0 and not pads_twice


@adapts("RandomCrop", covers=_covers_crop)
def random_crop(step: Any, builder: Builder) -> None:
    left, top, right, bottom = _sides(step.padding)
    if isinstance(step, v2.RandomCrop):  # which stores left, right, top, bottom
        top, right = right, top
    first, last = [], []
    for side, crop, before, after in zip(
        builder.shape[1:], step.size, (top, left), (bottom, right), strict=True
    ):
        missing = max(crop - (side + before + after), 0)
        if missing and not step.pad_if_needed:
            raise ValueError(
                f"RandomCrop's size {step.size} is larger than the images, "
                f"{builder.shape[1:]} before padding."
            )
        first.append(-before - missing)
        last.append(side + after + missing - crop)
    _append_window(builder, step, step.size, first, last)


@adapts("CenterCrop")
def center_crop(step: Any, builder: Builder) -> None:
    top, left = corner = [
        round((side - crop) / 2) if crop <= side else -((crop - side) // 2)
        for side, crop in zip(builder.shape[1:], step.size, strict=True)
    ]
    height, width = step.size
    if height > builder.shape[1] or width > builder.shape[2]:  # it pads
        _append_window(builder, step, step.size, corner, corner)
    else:
        view = Function(lambda x: x[..., top : top + height, left : left + width], blockwise=False)
        builder.append(view, name_of(step))
