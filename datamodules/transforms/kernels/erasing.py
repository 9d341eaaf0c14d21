"""Steps that overwrite a rectangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .boxes import draw_boxes, find_boxes
from .builder import Builder, name_of
from .contract import Drawn, Kernel, below, draw_bits
from .index_maps import IndexMap, Places, append_map, pixel_grid
from .noise import draw_keys, normal_noise
from .registry import adapts


def edges_of(corner: np.ndarray, sides: np.ndarray | int) -> tuple[np.ndarray]:
    """(4, N, 1, 1): the top, left, bottom and right, from corners and sides (N, 2)."""
    return (np.concatenate([corner.T, (corner + sides).T], dtype=np.float32)[..., None, None],)


class Cover(IndexMap):
    """Masks a rectangle in each image. A subclass draws it, and prepares its `edges_of`."""

    def locate(self, y: Tensor, x: Tensor, edges: Tensor) -> Places:
        top, left, bottom, right = edges.unbind()
        rows, columns = (y < top) | (y >= bottom), (x < left) | (x >= right)
        return y, x, torch.maximum(rows.float(), columns.float())  # a CPU broadcasts floats faster


@dataclass
class CoverSquare(Cover):
    image_size: tuple[int, ...]
    side: int

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (draw_bits(rng, count).reshape(2, count).T,)

    def prepare(self, bits: np.ndarray, /) -> tuple[Any, ...]:
        return edges_of(below(bits, self.image_size) - self.side // 2, self.side)


@dataclass
class CoverRectangle(Cover):
    image_size: tuple[int, ...]
    chance: float
    scale: Sequence[float]
    ratio: Sequence[float]

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return draw_boxes(rng, count), rng.random(count)

    def prepare(self, boxes: np.ndarray, luck: np.ndarray, /) -> tuple[Any, ...]:
        height, width = size = self.image_size
        corner, sides, found = find_boxes(
            boxes, size, self.scale, self.ratio, lambda h, w: (h < height) & (w < width)
        )
        return edges_of(corner, sides * (found & (luck < self.chance))[:, None])


@dataclass
class CoverWithNoise(Kernel):
    cover: Cover

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.cover.draw(rng, count), draw_keys(rng, count)

    def prepare(self, box: Drawn, keys: np.ndarray) -> tuple[Any, ...]:
        return self.cover.prepare(*box), keys

    def apply(self, images: Tensor, edges: Any, keys: Tensor) -> Tensor:
        _, _, kept = self.cover.locate(*pixel_grid(images.shape[2:], images.device), *edges)
        assert kept is not None
        return torch.where(kept[:, None].bool(), images, normal_noise(images.shape, keys))


@adapts("RandomErasing")
def random_erasing(step: Any, builder: Builder) -> None:
    cover = CoverRectangle(builder.shape[1:], step.p, step.scale, step.ratio)
    if step.value in (None, "random"):
        builder.to_floats()
        builder.append(CoverWithNoise(cover), name_of(step))
    else:
        append_map(builder, step, cover, fill=builder.fill(step, step.value))
