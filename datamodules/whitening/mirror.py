"""Mirror halves: the basis (left + right, left − right) splits a flip-symmetric covariance in two.

The middle column of an odd width is its own mirror, and belongs to the even half.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


def split_halves(values: Tensor, dim: int = -1) -> tuple[Tensor, Tensor]:
    """The even half, left + right, and the odd half, left − right, along `dim`."""
    width = values.shape[dim]
    left = values.narrow(dim, 0, (width + 1) // 2)
    right = values.narrow(dim, width // 2, (width + 1) // 2).flip(dim)
    difference = (left - right).narrow(dim, 0, width // 2)
    return right.add_(left), difference


def join_halves(even: Tensor, odd: Tensor) -> Tensor:
    """Twice the values that `split_halves` got, along the last axis. It overwrites `even`."""
    pairs = even[..., : odd.shape[-1]]
    right = (pairs - odd).flip(-1)
    pairs += odd
    return torch.cat([even, right], dim=-1)


def half_shapes(shape: Sequence[int]) -> tuple[torch.Size, torch.Size]:
    *lines, width = shape
    return torch.Size([*lines, (width + 1) // 2]), torch.Size([*lines, width // 2])


def basis_lengths(shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The lengths of each half's basis vectors, flattened: √2, or 2 where a pixel meets itself."""
    even, odd = (torch.full(half, math.sqrt(2), dtype=torch.float64) for half in half_shapes(shape))
    even[..., shape[-1] // 2 :] = 2
    return even.flatten(), odd.flatten()


def block_coordinates(images: Tensor, *, in_halves: bool) -> list[Tensor]:
    """Float64 images (N, ..., W) as rows (N, size), whole or in each half's orthonormal basis."""
    if not in_halves:
        return [images.flatten(1)]
    pairs = zip(split_halves(images), basis_lengths(images.shape[1:]), strict=True)
    return [half.flatten(1).div_(lengths) for half, lengths in pairs]


def whole_vectors(even: Tensor, odd: Tensor, shape: Sequence[int]) -> Tensor:
    """Each half's vectors (size, count) as flattened images: (D, both counts)."""
    whole = even.new_zeros(*shape, even.shape[1] + odd.shape[1])
    columns = whole.tensor_split([even.shape[1]], -1)
    halves = zip((even, odd), (1, -1), half_shapes(shape), basis_lengths(shape), strict=True)
    for part, (vectors, sign, half, lengths) in zip(columns, halves, strict=True):
        left, width = (vectors / lengths[:, None]).reshape(*half, -1), half[-1]
        part[..., :width, :].add_(left)
        part[..., -width:, :].add_(left.flip(-2), alpha=sign)
    return whole.flatten(0, -2)


def covariance_blocks(covariance: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """The covariances of the two halves, from that of whole images of `shape`."""
    lines = shape[0] * shape[1]
    even_rows, odd_rows = split_halves(covariance.view(lines, shape[2], lines, shape[2]), 1)
    even = split_halves(even_rows)[0].flatten(2).flatten(0, 1)
    odd = split_halves(odd_rows)[1].flatten(2).flatten(0, 1)
    return even, odd


@dataclass(eq=False)
class MirrorProduct:
    """Applies a map of rows to each half of the images, at half the cost of the whole matrix."""

    even: Callable[[Tensor], Tensor]
    odd: Callable[[Tensor], Tensor]

    def __call__(self, images: Tensor) -> Tensor:
        even, odd = split_halves(images)
        return join_halves(
            self.even(even.flatten(1)).view(even.shape), self.odd(odd.flatten(1)).view(odd.shape)
        )
