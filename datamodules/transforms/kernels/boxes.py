"""Random rectangles, distributed as torchvision's."""

from collections.abc import Callable, Sequence
from math import log

import numpy as np

TRIES = 10


def draw_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, TRIES + 1, 2) uniform numbers: each try's area and ratio, then the corner."""
    return rng.random((count, TRIES + 1, 2), np.float32)


def find_boxes(
    drawn: np.ndarray,
    size: Sequence[int],
    scale: Sequence[float],
    ratio: Sequence[float],
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's first try whose height and width `fits`: corner, sides, and if there is one.

    `scale` bounds the share of an image of `size` (H, W), and `ratio` the height over the width.
    The corner and the sides are whole floats (N, 2).
    """
    areas = (scale[0] + (scale[1] - scale[0]) * drawn[:, :TRIES, 0]) * (size[0] * size[1])
    stretch = np.exp(log(ratio[0]) / 2 + log(ratio[1] / ratio[0]) / 2 * drawn[:, :TRIES, 1])
    root = np.sqrt(areas)
    heights, widths = np.rint(root * stretch), np.rint(root / stretch)
    fitting = fits(heights, widths)
    first = np.arange(len(drawn)), fitting.argmax(1)
    sides = np.array([heights[first], widths[first]]).T
    return np.floor(drawn[:, TRIES] * (size - sides + 1)), sides, fitting[first]
