"""Index maps: steps that only move or overwrite pixels, and so compose exactly into one gather."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..chain import Chain, Op, name_of
from ..draws import Draws

# Takes the output's coordinates y and x, floats that broadcast to (N, H, W). Gives the input's,
# always within the image, and a mask of the pixels to fill instead (None if there are none).
Lookup = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor | None]]
DrawLookup = Callable[[Draws, int], Lookup]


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
        count, channels, height, width = images.shape
        size = self.y.numel(), self.x.numel()
        lookups = [(draw(draws, count), fill) for draw, fill in self.maps]
        y, x, fills = self.y, self.x, []
        for lookup, fill in reversed(lookups):
            y, x, mask = lookup(y, x)
            if mask is not None:
                fills.append((mask[:, None], fill))
        if y is not self.y or x is not self.x or size != (height, width):
            # Convert while the coordinates are thin, or else once, where float32 counts exactly.
            if x.shape != y.shape or height * width > 2**24:
                y, x = y.long(), x.long()
            index = torch.add(x, y, alpha=width).long().flatten(1)
            images = images.flatten(2).gather(2, index[:, None].expand(count, channels, -1))
            images = images.view(count, channels, *size)
        else:
            images = images.clone()
        for mask, fill in reversed(fills):
            # On the CPU this arithmetic is vectorized, and `where` is not.
            images *= (~mask).to(images.dtype)
            if fill is not None:
                images += mask.to(images.dtype) * fill
        return images


def append_map(
    chain: Chain,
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


def clamp_inside(y: Tensor, x: Tensor, height: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The nearest coordinates within the image, and the mask of those that were outside.

    It overwrites `y` and `x`: reusing their memory keeps the work in the CPU's cache.
    """
    inner_y, inner_x = y.clamp(0, height - 1), x.clamp(0, width - 1)
    return inner_y, inner_x, y.sub_(inner_y).bool() | x.sub_(inner_x).bool()


def has_plain_fill(step: object) -> bool:
    return not isinstance(getattr(step, "fill", None), dict)
