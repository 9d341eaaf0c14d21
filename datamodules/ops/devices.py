"""How much memory there is to work with, and how tensors get into it and lie in it."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil
import torch

MEMORY_FORMATS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}


def free_memory() -> int:
    """The host's free bytes, or what a `ulimit` or a container leaves of them."""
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
    return tensor.to(device, non_blocking=device.type == "cuda")


def fits_on(device: torch.device, size: int) -> bool:
    """Whether `size` bytes would leave most of the device's free memory to training."""
    return (
        size < (torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_memory()) / 3
    )


def in_format(images: torch.Tensor, memory_format: torch.memory_format) -> torch.Tensor:
    """Sets the strides even where an axis of length 1 makes a tensor count as both formats."""
    formatted = torch.empty_like(images, memory_format=memory_format)
    return images if formatted.stride() == images.stride() else formatted.copy_(images)
