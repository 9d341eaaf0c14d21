"""Random rectangles, drawn as torchvision draws them."""

from collections.abc import Callable
from typing import Any

import numpy as np

TRIES = 10


def draw_sides(
    step: Any,
    area: int,
    rng: np.random.Generator,
    count: int,
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
    otherwise: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the first of ten pairs of sides that `fits`, (2, count), and if one did.

    The areas follow `step.scale`, and the first side over the second follows `step.ratio`.
    """
    areas = area * rng.uniform(*sorted(step.scale), (TRIES, count))
    ratios = np.exp(rng.uniform(*sorted(np.log(step.ratio)), (TRIES, count)))
    sides = np.rint(np.sqrt([areas * ratios, areas / ratios])).astype(np.int64)
    fitting = fits(*sides)
    found = fitting.any(0)
    first = sides[:, fitting.argmax(0), np.arange(count)]
    return np.where(found, first, np.array(otherwise)[:, None]), found
