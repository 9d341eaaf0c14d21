"""Working through a large batch a few images at a time, which keeps a CPU within its cache."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

VALUES_PER_THREAD = 2**19
CACHE_LINE = 64  # bytes


def is_captured() -> bool:
    """Whether a graph is being recorded, in which a choice by size would hold for all sizes."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def _empty(shape: tuple[int, ...], dtype: torch.dtype, layout: torch.memory_format) -> Tensor:
    """Through NumPy, which asks Linux for huge pages: small ones are slow to come by."""
    like = torch.empty(shape, dtype=dtype, memory_format=layout, device="meta")
    memory = np.empty(like.nbytes + CACHE_LINE, np.uint8)
    aligned = memory[-memory.ctypes.data % CACHE_LINE :][: like.nbytes]
    return torch.from_numpy(aligned).view(dtype).as_strided(shape, like.stride())


def in_blocks(work: Callable[[Tensor, slice], Tensor], images: Tensor, values: int = 0) -> Tensor:
    """`work(images[rows], rows)` for slices that cover the batch, joined.

    `values` is the size that an image reaches in `work`, if that is larger than it starts.
    """
    if not images.is_cpu or images.requires_grad or is_captured():
        return work(images, slice(None))
    values = max(values, images.shape[1:].numel())
    threads = torch.get_num_threads()
    # Blocks of even size, since a small remainder would cost as many calls as a full one.
    count = round(len(images) / (max(1, VALUES_PER_THREAD // values) * threads))
    if count <= 1:
        return work(images, slice(None))
    size = -(-len(images) // (count * threads)) * threads
    first = work(images[:size], slice(size))
    layout = torch.contiguous_format if first.is_contiguous() else torch.channels_last
    result = _empty((len(images), *first.shape[1:]), first.dtype, layout)
    result[:size] = first
    for start in range(size, len(images), size):
        rows = slice(start, start + size)
        result[rows] = work(images[rows], rows)
    return result
