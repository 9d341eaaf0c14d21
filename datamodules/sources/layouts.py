"""From arrays of any axis order to images (N, C, H, W), in memory or on disk."""

import math
import tempfile
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import DTypeLike

from ..ops.devices import free_memory

LAYOUTS = ("NCHW", "NHWC", "NHW")


def allocate(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """An empty array; in a temporary file if it would take much of the free memory."""
    if math.prod(shape) * np.dtype(dtype).itemsize < free_memory() / 4:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


def check_layout(layout: str | None) -> str | None:
    if layout not in (None, *LAYOUTS):
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, got {layout!r}.")
    return layout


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


def as_tensor(images: np.ndarray) -> torch.Tensor:
    """Contiguous, unless it is memory-mapped: then it stays on disk as it is."""
    if min(images.strides) < 0:  # which torch can't express
        images = np.array(images, order="C")
    with warnings.catch_warnings(action="ignore"):  # about read-only arrays; we never write
        tensor = torch.from_numpy(images)
    return tensor if isinstance(images, np.memmap) else tensor.contiguous()
