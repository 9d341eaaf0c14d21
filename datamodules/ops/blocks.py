"""Working through a large batch a few images at a time, which keeps a CPU within its cache."""

from collections.abc import Callable

import torch
from torch import Tensor

VALUES_PER_THREAD = 2**19


def is_captured() -> bool:
    """Whether a graph is being recorded, in which a choice by size would hold for all sizes."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def in_blocks(work: Callable[[Tensor, slice], Tensor], images: Tensor, values: int = 0) -> Tensor:
    """`work(images[rows], rows)` for slices that cover the batch, joined.

    `values` is the size that an image reaches in `work`, if that is larger than it starts.
    """
    if not images.is_cpu or images.requires_grad or is_captured():
        return work(images, slice(None))
    values = max(values, images.shape[1:].numel())
    size = max(1, VALUES_PER_THREAD // values) * torch.get_num_threads()
    if len(images) <= size:
        return work(images, slice(None))
    first = work(images[:size], slice(size))
    layout = torch.contiguous_format if first.is_contiguous() else torch.channels_last
    result = torch.empty(len(images), *first.shape[1:], dtype=first.dtype, memory_format=layout)
    result[:size] = first
    for start in range(size, len(images), size):
        rows = slice(start, start + size)
        result[rows] = work(images[rows], rows)
    return result
