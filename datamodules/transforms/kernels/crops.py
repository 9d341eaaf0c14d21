"""Flips, padding and crops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from ..compiled import CompiledTransforms, name_of
from ..draws import Draws, send
from ..extras import AlternatingFlip
from ..registry import kernel
from .gather import Lookup, Places, append_map, clamp_inside, has_plain_fill
from .shares import by_share


def _mirror(
    chain: CompiledTransforms, chosen: np.ndarray, side: int, *, vertical: bool = False
) -> Lookup:
    # |x − (side − 1)| is x's mirror, and |x − 0| is x.
    pivot = send(chosen * (side - 1), chain.device).view(-1, 1, 1)
    if vertical:
        return lambda y, x, rows: ((y - pivot[rows]).abs_(), x, None)
    return lambda y, x, rows: (y, (x - pivot[rows]).abs_(), None)


@kernel("RandomHorizontalFlip", "RandomVerticalFlip")
def random_flip(step: Any, chain: CompiledTransforms) -> None:
    vertical = name_of(step) == "RandomVerticalFlip"
    side = chain.shape[1 if vertical else 2]

    def draw(draws: Draws, count: int) -> Lookup:
        return _mirror(chain, draws.rng.random(count) < step.p, side, vertical=vertical)

    def alone(images: Tensor, draws: Draws) -> Tensor:
        ways, axis = draws.rng.random(len(images)) < step.p, 2 if vertical else 3
        return by_share(images, ways, lambda flips, share, _: share.flip(axis) if flips else share)

    append_map(chain, step, draw, alone=alone)


@kernel(AlternatingFlip)
def alternating_flip(step: AlternatingFlip, chain: CompiledTransforms) -> None:
    width = chain.shape[2]

    def draw(draws: Draws, count: int) -> Lookup:
        if draws.rows is None:
            raise ValueError("AlternatingFlip must know the epoch: use it in a DataModule.")
        # One bit of a hash of the image's row and the seed: a coin that is the same every epoch.
        keys = draws.rows.numpy().astype(np.uint64) + np.uint64(draws.key[0] % 2**32 << 32)
        for _ in range(2):
            keys = (keys ^ keys >> 32) * np.uint64(0x9E3779B97F4A7C15)
        return _mirror(chain, (keys >> 63).astype(bool) ^ bool(draws.epoch % 2), width)

    append_map(chain, step, draw)


def _sides(padding: int | Sequence[int] | None) -> tuple[int, ...]:
    """torchvision's one, two or four numbers as left, top, right, bottom."""
    numbers = [padding or 0] if not isinstance(padding, Sequence) else list(padding)
    return tuple(int(number) for number in numbers * (4 // len(numbers)))


def _fold(position: Tensor, side: int, mode: str) -> Tensor:
    """The pixel that padding shows at `position`, which may lie outside 0 … side − 1."""
    if mode == "edge" or side == 1:
        return position.clamp(0, side - 1)
    turn = 2 * side - (2 if mode == "reflect" else 1)
    position = position.remainder(turn if mode == "reflect" else turn + 1)
    return torch.minimum(position, turn - position)


def _append_window(
    chain: CompiledTransforms,
    step: Any,
    size: tuple[int, ...],
    tops: tuple[int, int],
    lefts: tuple[int, int],
) -> None:
    """Cut out `size` at a corner drawn from the inclusive ranges, and pad what lies outside."""
    height, width = chain.shape[1:]
    mode = getattr(step, "padding_mode", "constant")
    pads = min(tops[0], lefts[0]) < 0 or tops[1] + size[0] > height or lefts[1] + size[1] > width
    fixed = tops[0] == tops[1] and lefts[0] == lefts[1]

    def draw(draws: Draws, count: int) -> Lookup:
        low, high = zip(tops, lefts, strict=True)
        if not fixed:
            corners = send(draws.rng.integers(low, high, (count, 2), endpoint=True), chain.device)

        def lookup(y: Tensor, x: Tensor, rows: slice) -> Places:
            top, left = low if fixed else corners[rows].T[..., None, None]
            y, x = y + top, x + left
            if not pads:
                return y, x, None
            if mode == "constant":
                return clamp_inside(y, x, height, width)
            return _fold(y, height, mode), _fold(x, width, mode), None

        return lookup

    fill = chain.fill(step, getattr(step, "fill", 0)) if mode == "constant" else None
    sides = [-lefts[0], lefts[0] + size[1] - width, -tops[0], tops[0] + size[0] - height]
    with_zeros = fixed and mode == "constant" and fill is None
    alone = (lambda images, _: F.pad(images, sides)) if with_zeros else None
    append_map(chain, step, draw, size=size, fill=fill, alone=alone)


@kernel("Pad", covers=lambda step: has_plain_fill(step) and min(_sides(step.padding)) >= 0)
def pad(step: Any, chain: CompiledTransforms) -> None:
    left, top, right, bottom = _sides(step.padding)
    size = chain.shape[1] + top + bottom, chain.shape[2] + left + right
    _append_window(chain, step, size, (-top, -top), (-left, -left))


def _covers_crop(step: Any) -> bool:
    # v1 pads twice for pad_if_needed, and a reflection of a reflection is another picture.
    pads_twice = step.padding and step.pad_if_needed and not isinstance(step, v2.RandomCrop)
    return has_plain_fill(step) and min(_sides(step.padding)) >= 0 and not pads_twice


@kernel("RandomCrop", covers=_covers_crop)
def random_crop(step: Any, chain: CompiledTransforms) -> None:
    left, top, right, bottom = _sides(step.padding)
    if isinstance(step, v2.RandomCrop):  # which stores left, right, top, bottom
        top, right = right, top
    corners = []
    for side, crop, before, after in zip(
        chain.shape[1:], step.size, (top, left), (bottom, right), strict=True
    ):
        missing = max(crop - (side + before + after), 0)
        if missing and not step.pad_if_needed:
            raise ValueError(
                f"RandomCrop's size {step.size} is larger than the images, "
                f"{chain.shape[1:]} before padding."
            )
        corners.append((-before - missing, side + after + missing - crop))
    _append_window(chain, step, step.size, *corners)


@kernel("CenterCrop")
def center_crop(step: Any, chain: CompiledTransforms) -> None:
    top, left = (
        round((side - crop) / 2) if crop <= side else -((crop - side) // 2)
        for side, crop in zip(chain.shape[1:], step.size, strict=True)
    )
    height, width = step.size
    if min(top, left) < 0 or height > chain.shape[1] or width > chain.shape[2]:
        _append_window(chain, step, step.size, (top, top), (left, left))
    else:  # a view is free
        chain.append(
            lambda images, _: images[..., top : top + height, left : left + width], name_of(step)
        )
