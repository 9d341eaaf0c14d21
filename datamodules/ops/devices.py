"""How much memory there is to work with, and how tensors get into it and lie in it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

MEMORY_FORMATS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
HOST = torch.device("cpu")
ALIGNMENT = 16  # bytes, which suits every dtype


def free_memory(device: torch.device | None = None) -> int:
    """A GPU's free bytes. Else the host's, or what a `ulimit` or a container leaves of them."""
    if device is not None and device.type == "cuda":
        # What torch has reserved and doesn't use is free to us.
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
        with suppress(OSError, ValueError):  # no container, or "max"
            room.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss + used.shared)
    return int(min(room))


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy without waiting on CUDA, which alone keeps the source safe until the copy is done."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple([_map_arrays(function, part) for part in value])
    return function(value) if isinstance(value, np.ndarray) else value


def _device_dtype(array: np.ndarray) -> np.dtype[Any]:
    return np.dtype(np.float32) if array.dtype == np.float64 else array.dtype  # MPS has no float64


def upload(values: tuple[Any, ...], device: torch.device) -> tuple[Any, ...]:
    """Nested tuples, with their arrays as tensors on the device. It takes one copy for them all."""
    if device.type == "cpu":
        return _map_arrays(  # type: ignore[no-any-return]
            lambda array: torch.from_numpy(np.array(array, _device_dtype(array), order="C")), values
        )
    arrays: list[np.ndarray] = []
    _map_arrays(arrays.append, values)
    if not arrays:
        return values
    sizes = (-(-a.size * _device_dtype(a).itemsize // ALIGNMENT) * ALIGNMENT for a in arrays)
    *starts, end = accumulate(sizes, initial=0)
    packed, layouts = np.empty(end, np.uint8), []
    for array, start in zip(arrays, starts, strict=True):
        part = np.ndarray(array.shape, _device_dtype(array), packed, start)
        part[...] = array
        layouts.append((torch.from_numpy(part), start // part.itemsize))
    as_dtype = cache(to_device(torch.from_numpy(packed), device).view)
    uploaded = (as_dtype(t.dtype).as_strided(t.shape, t.stride(), start) for t, start in layouts)
    return _map_arrays(lambda _: next(uploaded), values)  # type: ignore[no-any-return]


def fits_on(device: torch.device, size: int) -> bool:
    """Whether `size` bytes would leave most of the device's free memory to training."""
    return size < free_memory(device) / 3


def in_format(images: torch.Tensor, memory_format: torch.memory_format) -> torch.Tensor:
    """Sets the strides even where an axis of length 1 makes a tensor count as both formats."""
    formatted = torch.empty_like(images, memory_format=memory_format)
    return images if formatted.stride() == images.stride() else formatted.copy_(images)
