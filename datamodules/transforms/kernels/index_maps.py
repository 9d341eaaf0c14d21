"""Index maps: steps that only move or overwrite pixels, and so compose exactly into one gather."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel
from .pixels import to_bytes

# Coordinates y and x, floats that broadcast to (N, H, W), and a mask of floats that does too:
# 1 for the pixels to keep, and 0 for those to fill instead.
Places = tuple[Tensor, Tensor, Tensor | None]


class IndexMap:
    """Says where each output pixel comes from. `draw` and `prepare` are those of a `Kernel`."""

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return ()

    def prepare(self, *drawn: Any, **unused: Any) -> tuple[Any, ...]:
        return drawn

    def locate(self, y: Tensor, x: Tensor, /, *parameters: Any, **unused: Any) -> Places:
        """From the output's y and x to the input's, which must lie within the image."""
        raise NotImplementedError


def pixel_grid(size: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """The rows' numbers (1, H, 1) and the columns' (1, 1, W), as floats."""
    y, x = (torch.arange(side, dtype=torch.float32, device=device) for side in size)
    return y.view(1, -1, 1), x.view(1, 1, -1)


def gather(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """The pixels at whole coordinates that broadcast to (N, H, W)."""
    count, channels, height, width = images.shape
    if y.shape != x.shape or height * width > 2**24:  # float32 holds whole numbers up to there
        index = x.long() + y.long().mul_(width)
    else:  # through int32 a CPU converts in vectors
        index = torch.add(x, y, alpha=width).int().long()
    pixels = images.flatten(2).gather(2, index.flatten(1)[:, None].expand(count, channels, -1))
    return pixels.unflatten(2, index.shape[1:])  # type: ignore[no-any-return]


def filled(images: Tensor, kept: Tensor, fill: Tensor | None) -> Tensor:
    """The images, with `fill` or zero wherever the mask `kept` (N, H, W) is 0."""
    # On a CPU this arithmetic is vectorized, and `where` is not.
    kept = (kept if images.is_floating_point() else to_bytes(kept)).unsqueeze(1)
    return images * kept if fill is None else (images * kept).add_((1 - kept) * fill)


def clamp_inside(y: Tensor, x: Tensor, height: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The nearest coordinates within the image, and the mask of those that were inside.

    It overwrites `y` and `x`: a CPU vectorizes a comparison only in place.
    """
    inner_y, inner_x = y.clamp(0, height - 1), x.clamp(0, width - 1)
    return inner_y, inner_x, y.eq_(inner_y) * x.eq_(inner_x)


@dataclass(eq=False)
class Gather(Kernel):
    """Any number of index maps, each with its fill. `size` (H, W) is the last one's output."""

    maps: list[tuple[IndexMap, np.ndarray | None]]
    size: tuple[int, ...]

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return tuple(index_map.draw(rng, count) for index_map, _ in self.maps)

    def prepare(self, *drawn: Drawn) -> tuple[Any, ...]:
        pairs = zip(self.maps, drawn, strict=True)
        return tuple((index_map.prepare(*own), fill) for (index_map, fill), own in pairs)

    def apply(self, images: Tensor, *parameters: Any) -> Tensor:
        y, x = all_y, all_x = pixel_grid(self.size, images.device)
        fills: list[tuple[Tensor, Tensor | None]] = []
        for (index_map, _), (own, fill) in zip(self.maps[::-1], parameters[::-1], strict=True):
            y, x, kept = index_map.locate(y, x, *own)
            if kept is not None:
                joins = fills and fill is None and fills[-1][1] is None
                fills.append((kept * fills.pop()[0] if joins else kept, fill))
        if y is not all_y or x is not all_x:
            images = gather(images, y, x)
        for kept, fill in reversed(fills):
            images = filled(images, kept, fill)
        return images

    def fuse(self, after: Kernel) -> Kernel | None:
        return Gather(self.maps + after.maps, after.size) if isinstance(after, Gather) else None


def append_map(
    builder: Builder,
    step: object,
    index_map: IndexMap,
    *,
    size: tuple[int, ...] | None = None,
    fill: np.ndarray | None = None,
) -> None:
    """Add an index map whose output has `size` (H, W), or keeps the size."""
    builder.append(Gather([(index_map, fill)], tuple(size or builder.shape[1:])), name_of(step))


def has_plain_fill(step: object) -> bool:
    return not isinstance(getattr(step, "fill", None), dict)
