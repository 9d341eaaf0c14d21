"""Random rectangles, drawn as torchvision draws them."""

from collections.abc import Callable, Sequence

import numpy as np

from .contract import between

TRIES = 10


def draw_sides(
    rng: np.random.Generator,
    count: int,
    areas: Sequence[float],
    ratios: Sequence[float],
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the first of ten pairs of sides that `fits`, (count, 2), and if one did.

    `areas` bounds the product of the two sides, and `ratios` the first over the second.
    """
    sides, found = np.zeros((count, 2), np.int64), np.zeros(count, bool)
    waiting = np.arange(count)
    for tries in (2, TRIES - 2):  # most images need only the first few
        root = np.sqrt(between(rng, areas, (tries, len(waiting))))
        stretch = np.exp(between(rng, np.log(ratios) / 2, root.shape))
        first, second = np.rint(root * stretch), np.rint(root / stretch)
        fitting = fits(first, second)
        chosen = fitting.argmax(0), np.arange(len(waiting))
        sides[waiting, 0], sides[waiting, 1] = first[chosen], second[chosen]
        found[waiting] = fitting[chosen]
        if not len(waiting := waiting[~fitting[chosen]]):
            break
    return sides, found


def draw_corners(rng: np.random.Generator, room: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to `room`, each as likely as any other."""
    return np.asarray(rng.random(room.shape) * (room + 1), np.int64)
