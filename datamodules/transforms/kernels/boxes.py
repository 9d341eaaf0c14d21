"""Random rectangles, drawn as torchvision draws them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..draws import Draws

TRIES = 10


def draw_sides(
    step: Any,
    area: int,
    draws: Draws,
    count: int,
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
    otherwise: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the first of ten pairs of sides that `fits`, (2, count), and if one did.

    The areas follow `step.scale`, and the first side over the second follows `step.ratio`.
    """
    areas = area * draws.uniform(step.scale, (TRIES, count))
    ratios = np.exp(draws.uniform(np.log(step.ratio), (TRIES, count)))
    sides = np.rint(np.sqrt([areas * ratios, areas / ratios])).astype(np.int64)
    fitting = fits(*sides)
    found = np.asarray(fitting.any(0))
    first = sides[:, fitting.argmax(0), np.arange(count)]
    return np.where(found, first, np.array(otherwise)[:, None]), found
