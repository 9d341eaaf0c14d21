"""Index maps: steps that only move or overwrite pixels, and so compose exactly into one gather."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ...ops.blocks import in_blocks
from ..compiled import CompiledTransforms, Op, name_of
from ..draws import Draws

# Coordinates y and x, floats that broadcast to (N, H, W), and a mask of pixels to fill instead.
Places = tuple[Tensor, Tensor, Tensor | None]
# For some rows of the batch, takes the output's y and x to the input's, always within the image.
Lookup = Callable[[Tensor, Tensor, slice], Places]
DrawLookup = Callable[[Draws, int], Lookup]


def _take(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    count, channels, height, width = images.shape
    # Convert while the coordinates are thin, or else once, where float32 counts exactly.
    if x.shape != y.shape or height * width > 2**24:
        y, x = y.long(), x.long()
    index = torch.add(x, y, alpha=width).long()
    pixels = images.flatten(2).gather(2, index.flatten(1)[:, None].expand(count, channels, -1))
    return pixels.unflatten(2, index.shape[1:])  # type: ignore[no-any-return]


@dataclass(eq=False)
class Gather:
    maps: list[tuple[DrawLookup, Tensor | None]]  # each with its fill
    y: Tensor  # (1, H, 1), the output's rows
    x: Tensor  # (1, 1, W)
    alone: Op | None = None  # a cheaper way to the same result, while there is only one map

    def fuse(self, after: object) -> "Gather | None":
        if isinstance(after, Gather):
            return Gather(self.maps + after.maps, after.y, after.x)
        return None

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        if self.alone:
            return self.alone(images, draws)
        lookups = [(draw(draws, images.shape[0]), fill) for draw, fill in self.maps]
        return in_blocks(partial(self._gather, lookups), images)

    def _gather(
        self, lookups: list[tuple[Lookup, Tensor | None]], images: Tensor, rows: slice
    ) -> Tensor:
        y, x, fills = self.y, self.x, []
        for lookup, fill in reversed(lookups):
            y, x, mask = lookup(y, x, rows)
            if mask is not None:
                fills.append((mask[:, None], fill))
        images = images.clone() if y is self.y and x is self.x else _take(images, y, x)
        for mask, fill in reversed(fills):
            # On the CPU this arithmetic is vectorized, and `where` is not.
            images *= (~mask).to(images.dtype)
            if fill is not None:
                images += mask.to(images.dtype) * fill
        return images


def append_map(
    chain: CompiledTransforms,
    step: object,
    draw: DrawLookup,
    *,
    size: tuple[int, ...] | None = None,
    fill: Tensor | None = None,
    alone: Op | None = None,
) -> None:
    """Add an index map whose output has `size` (H, W), or keeps the size."""
    y, x = (torch.arange(n, device=chain.device).float() for n in size or chain.shape[1:])
    chain.append(Gather([(draw, fill)], y.view(1, -1, 1), x.view(1, 1, -1), alone), name_of(step))


def clamp_inside(y: Tensor, x: Tensor, height: int, width: int) -> Places:
    """The nearest coordinates within the image, and the mask of those that were outside.

    It overwrites `y` and `x`: reusing their memory keeps the work in the CPU's cache.
    """
    inner_y, inner_x = y.clamp(0, height - 1), x.clamp(0, width - 1)
    return inner_y, inner_x, y.sub_(inner_y).bool() | x.sub_(inner_x).bool()


def has_plain_fill(step: object) -> bool:
    return not isinstance(getattr(step, "fill", None), dict)
