"""From arrays of any dtype and axis order to images (N, C, H, W) of a known range."""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike

from ..ops.devices import free_memory

LAYOUTS = ("NCHW", "NHWC", "NHW")
Range = tuple[float, float]
Result = TypeVar("Result")


def allocate(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """An empty array; in a temporary file if it would take much of the free memory."""
    if math.prod(shape) * np.dtype(dtype).itemsize < free_memory() / 4:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


def infer_layout(shape: tuple[int, ...]) -> str:
    if len(shape) == 3:
        return "NHW"
    if len(shape) != 4:
        raise ValueError(f"Images must be NCHW, NHWC or NHW, but their shape is {shape}.")
    first, last = shape[1] <= 4, shape[3] <= 4
    if first == last:
        raise ValueError(
            f"Images of shape {shape} could be NCHW or NHWC: pass `layout` to say which."
        )
    return "NCHW" if first else "NHWC"


def channels_first(images: np.ndarray, layout: str, name: str) -> np.ndarray:
    if images.ndim != len(layout):
        raise ValueError(f"The {name} images have shape {images.shape}, which is not {layout}.")
    if images.dtype.kind not in "buif":
        raise ValueError(f"The {name} images must be numbers of one size, not {images.dtype}.")
    if images.size == 0:
        raise ValueError(f"The {name} split is empty.")
    return {"NCHW": images, "NHW": images[:, None], "NHWC": np.moveaxis(images, -1, 1)}[layout]


def _each_chunk(work: Callable[[slice], Result], images: np.ndarray) -> Iterator[Result]:
    """`work` on slices of the images that fit the CPU's cache, on all cores."""
    step = max(1, 2**18 // images[0].size)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        yield from pool.map(work, (slice(n, n + step) for n in range(0, len(images), step)))


def found_range(images: np.ndarray, name: str) -> Range:
    def ends(rows: slice) -> Range:
        low, high = images[rows].min().item(), images[rows].max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            index = rows.start + np.isfinite(images[rows]).all((1, 2, 3)).argmin()
            raise ValueError(f"Image {index} of the {name} split holds NaN or infinite values.")
        return low, high

    lows, highs = zip(*_each_chunk(ends, images), strict=True)
    return min(lows), max(highs)


def usual_range(dtype: np.dtype, largest: float) -> Range:
    """What values of this dtype mean when nobody says."""
    if dtype.kind in "bf":
        return 0, 1
    return (0, 65535) if (dtype.kind, dtype.itemsize) == ("u", 2) and largest > 255 else (0, 255)


def check_range(found: Range, allowed: Range, dtype: np.dtype, name: str) -> None:
    slack = 1e-6 * (allowed[1] - allowed[0]) if dtype.kind == "f" else 0
    if found[0] < allowed[0] - slack or found[1] > allowed[1] + slack:
        raise ValueError(
            f"The {name} images ({dtype}) range from {found[0]:g} to {found[1]:g}, outside "
            f"{allowed[0]:g} to {allowed[1]:g}. Pass pixel_range=(black, white) to give their "
            "scale, such as (0, 255) or (-1, 1)."
        )


def rescale(images: np.ndarray, pixel_range: Range) -> np.ndarray:
    """uint8 if that loses nothing, else float32 in 0–1."""
    low, high = pixel_range
    if images.dtype == np.uint8 and pixel_range == (0, 255):
        return images
    # k/255 in floating point is off the 8-bit grid by a rounding error.
    precision = np.finfo(images.dtype).eps if images.dtype.kind == "f" else 0
    tolerance = 255 * max(float(precision) / 2, 5e-7)

    def store_bytes(rows: slice) -> bool:
        levels = np.subtract(images[rows], low, dtype=np.float64)
        levels *= 255 / (high - low)
        as_bytes[rows] = nearest = np.rint(levels)
        levels -= nearest
        return bool(max(levels.max(), -levels.min()) <= tolerance)

    def store_floats(rows: slice) -> None:
        values = images[rows]
        if pixel_range != (0, 1):
            values = np.subtract(values, low, dtype=np.float64) / (high - low)
        as_floats[rows] = values.clip(0, 1)

    as_bytes = allocate(images.shape, np.uint8)
    if all(_each_chunk(store_bytes, images)):
        return as_bytes
    as_floats = allocate(images.shape, np.float32)
    list(_each_chunk(store_floats, images))
    return as_floats


def as_tensor(images: np.ndarray) -> torch.Tensor:
    """Contiguous, unless it is memory-mapped: then it stays on disk as it is."""
    if min(images.strides) < 0:  # which torch can't express
        images = np.array(images, order="C")
    with warnings.catch_warnings(action="ignore"):  # about read-only arrays; we never write
        tensor = torch.from_numpy(images)
    return tensor if isinstance(images, np.memmap) else tensor.contiguous()
