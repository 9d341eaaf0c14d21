"""Muon's orthogonalization of convolution filters, for many layers at once."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .precision import has_fast_bfloat16

# On an accelerator, matrices are padded to one size and stacked, up to this many values in a stack.
# That holds all of a small network's, and bounds the padding's cost in a large one.
STACK_VALUES = 2**23


def orthogonalize(wide: Tensor) -> Tensor:
    """Push the singular values towards 1 with three Newton–Schulz steps.

    `wide` is a matrix (M, N) or a stack (B, M, N). The work is least with M ≤ N.
    """
    x: Tensor = wide / (torch.linalg.vector_norm(wide, dim=(-2, -1), keepdim=True) + 1e-7)
    x = x.to(torch.bfloat16 if has_fast_bfloat16(x.device) else torch.float32)
    addmm = torch.addmm if x.ndim == 2 else torch.baddbmm
    for _ in range(3):
        gram = x @ x.mT
        x = addmm(x, addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _wide_size(filters: Tensor) -> list[int]:
    return sorted([len(filters), math.prod(filters.shape[1:])])


def _stack_size(layers: Sequence[Tensor]) -> tuple[int, int, int]:
    rows, columns = map(max, zip(*map(_wide_size, layers), strict=True))
    return len(layers), rows, columns


def _as_filters(wide: Tensor, like: Tensor) -> Tensor:
    """A view (outputs, inputs, H, W) of the top left corner of `wide`, transposed if need be."""
    outputs, length = len(like), math.prod(like.shape[1:])
    matrix = wide.T if outputs > length else wide
    return matrix[:outputs, :length].view(like.shape)


def _orthogonalize_alone(filters: Tensor) -> Tensor:
    matrix = filters.flatten(1)
    return _as_filters(
        orthogonalize(matrix.T if len(matrix) > matrix.shape[1] else matrix), filters
    )


def _orthogonalize_together(layers: Sequence[Tensor]) -> list[Tensor]:
    """Rows and columns of zeros stay zero and change nothing else, so padding is exact."""
    stack = layers[0].new_zeros(_stack_size(layers))
    for wide, filters in zip(stack, layers, strict=True):
        _as_filters(wide, filters).copy_(filters)
    return list(map(_as_filters, orthogonalize(stack), layers))


def orthogonalize_layers(layers: Sequence[Tensor]) -> list[Tensor]:
    """Each layer's filters (outputs, inputs, H, W), orthogonalized as the rows of a matrix."""
    if layers[0].is_cpu:  # it pays for arithmetic, where an accelerator pays for each launch
        return [_orthogonalize_alone(filters) for filters in layers]
    stacks: list[list[Tensor]] = []
    for filters in layers:
        if stacks and math.prod(_stack_size([*stacks[-1], filters])) <= STACK_VALUES:
            stacks[-1].append(filters)
        else:
            stacks.append([filters])
    return [filters for stack in stacks for filters in _orthogonalize_together(stack)]
