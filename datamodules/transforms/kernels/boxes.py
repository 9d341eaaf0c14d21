"""Random rectangles, distributed as torchvision's."""

from collections.abc import Callable, Sequence
from math import log

import numpy as np

from .contract import below, between, draw_bits

TRIES = 10


def draw_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, TRIES + 1, 2) random bits: each try's area and ratio, then the corner."""
    return draw_bits(rng, count * (TRIES + 1)).reshape(count, TRIES + 1, 2)


def find_boxes(
    drawn: np.ndarray,
    size: Sequence[int],
    scale: Sequence[float],
    ratio: Sequence[float],
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's first try whose height and width `fits`: corner, sides, and if there is one.

    `scale` bounds the share of an image of `size` (H, W), and `ratio` the height over the width.
    The corner and the sides are int32 (N, 2).
    """

    def sides_of(bits: np.ndarray) -> np.ndarray:
        luck = np.multiply(bits.T, 2**-32, dtype=np.float32, order="C")
        root = np.sqrt(between(luck[0], scale) * (size[0] * size[1]))
        stretch = np.exp(between(luck[1], [log(bound) / 2 for bound in ratio]))
        return np.rint([root * stretch, root / stretch])

    sides = sides_of(drawn[:, 0])
    found = fits(*sides)
    if len(again := np.flatnonzero(~found)):  # most images need no second try
        tries = sides_of(drawn[again, 1:TRIES])
        fitting = fits(*tries)
        first = fitting.argmax(0), np.arange(len(again))
        sides[:, again], found[again] = tries[:, *first], fitting[first]
    sides = sides.astype(np.int32)
    corner = below(drawn[:, TRIES].T, np.array(size)[:, None] - sides + 1)
    return corner.astype(np.int32).T, sides.T, found
