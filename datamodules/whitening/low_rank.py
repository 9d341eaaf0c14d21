"""Whitening with fewer eigenvectors than values, without a D × D matrix.

The eigenvectors V (D, rank) span the fitted images. All directions outside that span have the
eigenvalue 0, and so share one gain.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.matmul import Linear

RowMap = Callable[[Tensor], Tensor]  # (N, inputs) to (N, outputs)


class LowRankZCA:
    """rest·x + V diag(gains − rest) Vᵀ·x, for `gains` (rank + 1,) that end in the gain `rest`."""

    def __init__(self, vectors: Tensor, gains: Tensor) -> None:
        self.project, self.expand = Linear(vectors.T), Linear(vectors)
        self.rest = float(gains[-1])
        self.extra = (gains[:-1] - gains[-1]).to(vectors)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.expand(self.project(rows).mul_(self.extra)).add_(rows, alpha=self.rest)


def completing_rotation(vectors: Tensor) -> Tensor:
    """The orthogonal R (rank, rank) for `CompletedBasis`. Others would do, so a fit keeps it.

    It makes (V₁ + R)·Rᵀ triangular with a diagonal of 1 or more, and so far from singular.
    """
    rotation, triangle = torch.linalg.qr(vectors[: vectors.shape[1]].T)
    return (rotation * torch.where(triangle.diagonal() < 0, -1, 1)).T.contiguous()  # type: ignore[no-any-return]


class CompletedBasis:
    """An orthonormal basis of all D values that starts with V: a block Householder reflection.

    With V₁, x₁ the first `rank` rows and V₂, x₂ the others, the coordinates of x are c = Vᵀ·x and
    x₂ − V₂ (V₁ + R)⁻¹ (x₁ + R·c).
    """

    def __init__(
        self, vectors: Tensor, rotation: Tensor, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.rank = len(rotation)
        solver = torch.linalg.inv(vectors[: self.rank].cpu() + rotation.cpu())
        self.solver, self.rotation = solver.to(device, dtype), rotation.to(device, dtype)
        vectors = vectors.to(device, dtype)
        self.project, self.expand = Linear(vectors.T), Linear(vectors)

    def coordinates(self, rows: Tensor) -> Tensor:
        inside = self.project(rows)
        mix = (rows[:, : self.rank] + inside @ self.rotation.T) @ self.solver.T
        return torch.cat([inside, (rows - self.expand(mix))[:, self.rank :]], 1)

    def rows(self, coordinates: Tensor) -> Tensor:
        """The transpose of `coordinates`, which is its inverse."""
        inside, outside = coordinates[:, : self.rank], coordinates[:, self.rank :]
        mix = self.project(F.pad(outside, [self.rank, 0])) @ self.solver
        return self.expand(inside - mix @ self.rotation) + torch.cat([-mix, outside], 1)


@dataclass(eq=False)
class LowRankPCA:
    """The first coordinates in a `CompletedBasis`, each times its gain; or the way back."""

    basis: CompletedBasis
    gains: Tensor
    size: int
    inverse: bool

    def __call__(self, rows: Tensor) -> Tensor:
        if self.inverse:
            return self.basis.rows(F.pad(rows * self.gains, [0, self.size - len(self.gains)]))
        return self.basis.coordinates(rows)[:, : len(self.gains)] * self.gains


@dataclass(eq=False)
class Factors:
    """A whole ZCA or PCA in this form, as a file stores it.

    Attributes:
        vectors: V, (D, rank).
        gains: For ZCA as in `LowRankZCA`; for PCA one for each output.
        rotation: PCA's `completing_rotation`. Empty for ZCA.
    """

    vectors: Tensor
    gains: Tensor
    rotation: Tensor

    def row_map(self, device: torch.device, dtype: torch.dtype, *, inverse: bool) -> RowMap:
        gains = torch.where(self.gains > 0, 1 / self.gains, 0) if inverse else self.gains
        if not self.rotation.numel():
            return LowRankZCA(self.vectors.to(device, dtype), gains)
        basis = CompletedBasis(self.vectors, self.rotation, device, dtype)
        return LowRankPCA(basis, gains.to(device, dtype), len(self.vectors), inverse)
