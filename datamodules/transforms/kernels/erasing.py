"""Steps that overwrite a rectangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .boxes import draw_boxes, find_boxes
from .builder import Builder, name_of
from .contract import Drawn, Kernel
from .index_maps import IndexMap, Places, append_map, pixel_grid
from .noise import draw_keys, keyed_noise, normal_quantiles
from .registry import adapts


class Cover(IndexMap):
    """Masks a rectangle in each image. A subclass finds its corner and sides, each (N, 2)."""

    def prepare(self, corner: np.ndarray, sides: np.ndarray, /) -> tuple[Any, ...]:
        edges = np.concatenate([corner, corner + sides], axis=1, dtype=np.float32)
        return tuple(edges.T[..., None, None])

    def locate(self, y: Tensor, x: Tensor, *edges: Tensor) -> Places:
        top, left, bottom, right = edges
        rows, columns = (y >= top) & (y < bottom), (x >= left) & (x < right)
        return y, x, (rows.float() * columns.float()).bool()  # a CPU broadcasts floats faster


@dataclass
class CoverSquare(Cover):
    image_size: tuple[int, ...]
    side: int

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        centres = rng.integers(np.array(self.image_size)[:, None], size=(2, count)).T
        return centres - self.side // 2, np.full_like(centres, self.side)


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
        return super().prepare(corner, sides * (found & (luck < self.chance))[:, None])


@dataclass
class CoverWithNoise(Kernel):
    cover: Cover

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.cover.draw(rng, count), draw_keys(rng, count)

    def prepare(self, box: Drawn, keys: np.ndarray) -> tuple[Any, ...]:
        return self.cover.prepare(*box), keys, normal_quantiles()

    def apply(self, images: Tensor, edges: Any, keys: Tensor, quantiles: Tensor) -> Tensor:
        _, _, mask = self.cover.locate(*pixel_grid(images.shape[2:], images.device), *edges)
        assert mask is not None
        return torch.where(mask[:, None], keyed_noise(images.shape, keys, quantiles), images)


@adapts("RandomErasing")
def random_erasing(step: Any, builder: Builder) -> None:
    cover = CoverRectangle(builder.shape[1:], step.p, step.scale, step.ratio)
    if step.value in (None, "random"):
        builder.to_floats()
        builder.append(CoverWithNoise(cover), name_of(step))
    else:
        append_map(builder, step, cover, fill=builder.fill(step, step.value))
