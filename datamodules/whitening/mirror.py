"""Mirror halves: the basis (left + right, left − right) splits a flip-symmetric covariance in two.

The middle column of an odd width is its own mirror, and belongs to the even half.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.matmul import Linear


def _column_lengths(shape: torch.Size) -> Tensor:
    """The length of each basis vector of left + right: √2, and 2 where a pixel meets itself."""
    channels, height, width = shape
    lengths = torch.full((channels, height, (width + 1) // 2), math.sqrt(2), dtype=torch.float64)
    lengths[..., width // 2 :] = 2
    return lengths.flatten()


def _halves(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """left + right and left − right along `dim`."""
    width = values.shape[dim]
    left = values.narrow(dim, 0, (width + 1) // 2)
    right = values.narrow(dim, width // 2, (width + 1) // 2).flip(dim)
    difference = (left - right).narrow(dim, 0, width // 2)
    return right.add_(left), difference


def covariance_blocks(covariance: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """The even and the odd block, in orthonormal bases. Mirroring cancels all that lies between."""
    lengths = _column_lengths(shape).to(covariance.device)
    lines = shape[0] * shape[1]
    even_rows, odd_rows = _halves(covariance.view(lines, shape[2], lines, shape[2]), 1)
    even = _halves(even_rows, 3)[0].flatten(2).flatten(0, 1)
    odd = _halves(odd_rows, 3)[1].flatten(2).flatten(0, 1)
    return even.div_(lengths).div_(lengths[:, None]), odd.div_(2)


@dataclass(eq=False)
class MirrorProduct:
    """Applies an even and an odd block to images, at half the cost of the whole matrix."""

    even: Linear
    odd: Linear

    @classmethod
    def of(cls, even: Tensor, odd: Tensor, shape: torch.Size) -> "MirrorProduct":
        lengths = _column_lengths(shape).to(even.device, even.dtype)
        return cls(Linear(even * (lengths[:, None] / 2) / lengths), Linear(odd / 2))

    def __call__(self, images: Tensor) -> Tensor:
        even, odd = _halves(images, 3)
        even = self.even(even.flatten(1)).view(even.shape)
        odd = self.odd(odd.flatten(1)).view(odd.shape)
        pairs = even[..., : odd.shape[3]]
        right = (pairs - odd).flip(3)
        pairs += odd
        return torch.cat([even, right], dim=3)
