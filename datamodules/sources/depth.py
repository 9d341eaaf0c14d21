"""The one rule for pixel depth: which of a source's values are black and white."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from .layouts import allocate

Range = tuple[float, float]  # black and white
Result = TypeVar("Result")

EIGHT_BITS: Range = (0, 255)


def as_range(pixel_range: Sequence[float] | None) -> Range | None:
    if pixel_range is None:
        return None
    if not (np.shape(pixel_range) == (2,) and -np.inf < pixel_range[0] < pixel_range[1] < np.inf):
        raise ValueError(f"pixel_range must be (black, white), rising, got {pixel_range!r}.")
    return float(pixel_range[0]), float(pixel_range[1])


def is_deep(dtype: np.dtype) -> bool:
    return dtype.itemsize > 1


def usual_range(dtype: np.dtype) -> Range:
    """What values of this type mean when nobody says."""
    if dtype.kind in "bf":
        return 0, 1
    return (0, 65535) if dtype.name == "uint16" else EIGHT_BITS


class Depth(NamedTuple):
    """How a set's values became pixels: `Data`'s fields of the same names."""

    pixel_range: Range = EIGHT_BITS
    pixel_type: str = "uint8"

    def range_for(self, dtype: np.dtype) -> Range:
        """Black and white for a later image of this type."""
        own = np.dtype(self.pixel_type)
        # These two ranges come with their type, and say nothing about images of another.
        implied = self.pixel_range in ((0, 1), (0, 65535)) and dtype.kind != own.kind
        if implied or is_deep(dtype) != is_deep(own):
            return usual_range(dtype)
        return self.pixel_range


@dataclass
class Values:
    """Images (N, C, H, W) as their source holds them, with the words to name them in an error."""

    images: np.ndarray
    name: str
    name_of_image: Callable[[int], str]

    @cached_property
    def extremes(self) -> Range:
        """The least and the greatest value. Refuses NaN and infinity."""

        def of_chunk(rows: slice) -> Range:
            low, high = self.images[rows].min().item(), self.images[rows].max().item()
            if not (math.isfinite(low) and math.isfinite(high)):
                index = rows.start + np.isfinite(self.images[rows]).all((1, 2, 3)).argmin()
                raise ValueError(f"{self.name_of_image(index)} holds NaN or infinite values.")
            return low, high

        lows, highs = zip(*_each_chunk(of_chunk, self.images), strict=True)
        return min(lows), max(highs)

    def as_pixels(self, pixel_range: Range) -> np.ndarray:
        """uint8 if that loses nothing, else float32 in 0–1."""
        if self.images.dtype == np.uint8 and pixel_range == EIGHT_BITS:
            return self.images
        self._check_within(*pixel_range)
        return _rescale(self.images, *pixel_range)

    def _check_within(self, black: float, white: float) -> None:
        slack = 1e-6 * (white - black) if self.images.dtype.kind == "f" else 0

        def outside(low: float, high: float) -> bool:
            return low < black - slack or high > white + slack

        if outside(*self.extremes):
            ends = ((image.min().item(), image.max().item()) for image in self.images)
            first = next(index for index, pair in enumerate(ends) if outside(*pair))
            raise ValueError(
                f"The {self.name} images ({self.images.dtype}) range from {self.extremes[0]:g} to "
                f"{self.extremes[1]:g}, outside {black:g} to {white:g}. "
                f"{self.name_of_image(first)} is the first that doesn't fit. A source's "
                "pixel_range=(black, white) gives the scale, such as (0, 4095) or (-1, 1)."
            )


def to_pixels(parts: Sequence[Values], stated: Range | None) -> tuple[list[np.ndarray], Depth]:
    """Each part of one set as pixels, and the depth that they were read with."""
    deepest = max((part.images.dtype for part in parts), key=lambda t: (t.kind == "f", t.itemsize))

    def range_for(dtype: np.dtype) -> Range:
        if stated and is_deep(dtype) == is_deep(deepest):  # 8-bit images beside deep ones are 0–255
            return stated
        if dtype.name == "uint16":
            largest = max(part.extremes[1] for part in parts if part.images.dtype.name == "uint16")
            return EIGHT_BITS if largest <= 255 else usual_range(dtype)
        return usual_range(dtype)

    pixels = [part.as_pixels(range_for(part.images.dtype)) for part in parts]
    if range_for(deepest) == usual_range(deepest) and all(x.dtype == np.uint8 for x in pixels):
        return pixels, Depth()  # ordinary 8-bit images, whatever type held them
    return pixels, Depth(range_for(deepest), deepest.name)


def _each_chunk(work: Callable[[slice], Result], images: np.ndarray) -> Iterator[Result]:
    """`work` on slices of the images that fit the CPU's cache, on all cores."""
    step = max(1, 2**18 // images[0].size)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        yield from pool.map(work, (slice(n, n + step) for n in range(0, len(images), step)))


def _rescale(images: np.ndarray, black: float, white: float) -> np.ndarray:
    if images.dtype.kind != "f" and (black, white) == EIGHT_BITS:
        as_bytes = allocate(images.shape, np.uint8)
        as_bytes[:] = images
        return as_bytes
    # k/255 in floating point is off the 8-bit grid by a rounding error.
    precision = np.finfo(images.dtype).eps if images.dtype.kind == "f" else 0
    tolerance = 255 * max(float(precision) / 2, 5e-7)

    def store_bytes(rows: slice) -> bool:
        levels = np.subtract(images[rows], black, dtype=np.float64)
        levels *= 255 / (white - black)
        as_bytes[rows] = nearest = np.rint(levels)
        levels -= nearest
        return bool(max(levels.max(), -levels.min()) <= tolerance)

    def store_floats(rows: slice) -> None:
        values = images[rows]
        if (black, white) != (0, 1):
            values = np.subtract(values, black, dtype=np.float64) / (white - black)
        as_floats[rows] = values.clip(0, 1)

    as_bytes = allocate(images.shape, np.uint8)
    if all(_each_chunk(store_bytes, images)):
        return as_bytes
    as_floats = allocate(images.shape, np.float32)
    list(_each_chunk(store_floats, images))
    return as_floats
