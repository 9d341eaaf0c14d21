"""Steps that overwrite a rectangle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..compiled import CompiledTransforms, name_of
from ..draws import Draws, send
from ..extras import Cutout
from ..registry import kernel
from .boxes import draw_sides
from .gather import Lookup, Places, append_map


def _cover(chain: CompiledTransforms, corner: np.ndarray, sides: np.ndarray | int) -> Lookup:
    """Masks a rectangle in each image. `corner` and `sides` are (2, N), rows first."""
    edges = send(np.concatenate([corner, corner + sides]), chain.device)

    def lookup(y: Tensor, x: Tensor, rows: slice) -> Places:
        top, left, bottom, right = edges[:, rows, None, None]
        return y, x, ((y >= top) & (y < bottom)) & ((x >= left) & (x < right))

    return lookup


@kernel(Cutout)
def cutout(step: Cutout, chain: CompiledTransforms) -> None:
    size = np.array(chain.shape[1:])[:, None]

    def draw(draws: Draws, count: int) -> Lookup:
        return _cover(chain, draws.rng.integers(size, size=(2, count)) - step.size // 2, step.size)

    append_map(chain, step, draw, fill=chain.fill(step, step.fill))


@kernel("RandomErasing")
def random_erasing(step: Any, chain: CompiledTransforms) -> None:
    height, width = chain.shape[1:]

    def draw(draws: Draws, count: int) -> Lookup:
        rng = draws.rng
        sides, _ = draw_sides(
            step, height * width, draws, count, lambda h, w: (h < height) & (w < width), (0, 0)
        )
        corner = rng.integers(np.array([[height], [width]]) - sides, endpoint=True)
        return _cover(chain, corner, sides * (rng.random(count) < step.p))

    def erase_with_noise(images: Tensor, draws: Draws) -> Tensor:
        y, x = (torch.arange(side, device=images.device) for side in (height, width))
        _, _, mask = draw(draws, len(images))(y[:, None], x, slice(None))
        assert mask is not None
        return torch.where(mask[:, None], draws.normal_like(images), images)

    if step.value in (None, "random"):
        chain.to_floats()
        chain.append(erase_with_noise, name_of(step))
    else:
        append_map(chain, step, draw, fill=chain.fill(step, step.value))
