"""eps="auto": how large ε must be for the number of images.

A fit on N images flattens those very images along each direction that it scales, and new images
don't share that. With d(ε) = Σ λ / (λ + ε) directions whitened in effect, new images come out with
about 1 / (1 − d/N) times the energy of the training images.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable

import torch
from torch import Tensor
from xxhash import xxh3_64_intdigest

from .mirror import split_halves

DEFAULT_EPS = 0.1
IMAGES_PER_DIRECTION = 20  # d is at most N / 20


def _images_needed(eigenvalues: Tensor, epsilon: float) -> float:
    shares = eigenvalues / (eigenvalues + epsilon)
    return IMAGES_PER_DIRECTION * float(shares.nansum())  # 0/0 where nothing varies


def automatic_eps(eigenvalues: Tensor, unit: float, images: int) -> float:
    """The least eps of two digits, from 0.1 up, that `images` suffice for. ε is eps × `unit`."""

    def candidate(number: int) -> float:  # 0.10, 0.11, …, 0.99, 1.0, 1.1, …
        return float(f"{10 + number % 90}e{number // 90 - 2}")

    def suffices(number: int) -> bool:
        return _images_needed(eigenvalues, candidate(number) * unit) <= images

    return candidate(bisect_left(range(90 * 100), True, key=suffices))


def images_for_default(eigenvalues: Tensor) -> int:
    """A count of images that keeps eps at 0.1, whether it is relative or not, `unbiased` or not."""
    least_unit = min(float(eigenvalues.mean()), 0.5)  # `unbiased` at most doubles the eigenvalues
    return math.ceil(_images_needed(eigenvalues, DEFAULT_EPS * least_unit))


def count_distinct(batches: Iterable[Tensor], enough: int) -> int:
    """How many images differ, counted until there are `enough`. A mirrored copy is no new image."""
    seen: set[int] = set()
    for batch in batches:
        # left + right is the same for an image and its mirror.
        even_halves = split_halves(batch.detach().cpu())[0].flatten(1).contiguous()
        seen.update(map(xxh3_64_intdigest, even_halves.view(torch.uint8).numpy()))
        if len(seen) >= enough:
            break
    return len(seen)
