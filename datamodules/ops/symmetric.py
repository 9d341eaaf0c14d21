"""Symmetric matrices for fits: exact sums of products, and their decomposition.

On a CPU these use SciPy's BLAS, which takes only one triangle, and on AMD processors is faster
than torch's. Its matrices are column-major, so it gets and gives transposes.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy
import torch
from torch import Tensor

from .matmul import Linear, full_precision, int8_product

FLOAT32_INTEGERS = 2**24  # float32 holds every integer up to this one


def _strips(size: int, width: int) -> Iterator[tuple[slice, slice]]:
    """Rows and columns of blocks that cover a matrix's diagonal and all above it."""
    for start in range(0, size, width):
        yield slice(start, start + width), slice(start, None)


def add_upper_gram(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows to the float64 `total`. Below the diagonal, `total` is left undefined.

    The sums are exact for up to 2¹⁷ − 1 int8 rows, and for float32 rows of integers up to 2¹¹.
    Only float32 rows may lie on an accelerator.
    """
    if rows.dtype == torch.int8:
        for down, across in _strips(len(total), 128):
            total[down, across] += int8_product(rows[:, down].T, rows[:, across])
    elif rows.dtype == torch.float64:
        given, transposed = (rows.T, 0) if rows.is_contiguous() else (rows, 1)
        options = {"beta": 1, "c": total.numpy().T, "lower": 1, "overwrite_c": 1}
        scipy.linalg.blas.dsyrk(1, given.numpy(), trans=transposed, **options)
    elif rows.is_cpu and len(total) > 128:  # narrower products can't repay a second thread pool
        sums, product = total.numpy(), np.zeros(total.shape, np.float32)
        for part in _exact_in_float32(rows):
            scipy.linalg.blas.ssyrk(1, part.numpy().T, c=product.T, lower=1, overwrite_c=1)
            for block in _strips(len(total), 128):
                sums[block] += product[block]
    else:
        with full_precision(rows.device):
            for part in _exact_in_float32(rows):
                for down, across in _strips(len(total), 768):
                    total[down, across] += part[:, down].T @ part[:, across]


def _exact_in_float32(rows: Tensor) -> Iterator[Tensor]:
    """Rows of integers, in parts so short that no sum of products within one is ever rounded."""
    # By Cauchy–Schwarz, no partial sum passes the largest of the columns' sums of squares.
    if rows.is_cpu:  # torch's threads would spin beside those of BLAS
        largest = float(np.einsum("nd,nd->d", rows.numpy(), rows.numpy()).max())
    else:
        largest = float(rows.square().sum(0).max())
    if largest < FLOAT32_INTEGERS:
        yield rows
        return
    for part in rows.chunk(math.ceil(1.1 * largest / FLOAT32_INTEGERS)):
        yield from _exact_in_float32(part)


def fill_lower_triangle(matrix: Tensor) -> Tensor:
    """Make `matrix` symmetric in place, from what lies on and above its diagonal."""
    for down, _ in _strips(len(matrix), 256):
        corner = matrix[down, down]
        corner.copy_(corner.triu() + corner.triu(1).T)
        matrix[down.stop :, down] = matrix[down, down.stop :].T
    return matrix


def symmetric_product(left: Tensor, right: Tensor) -> Tensor:
    """left·rightᵀ where that is known to be symmetric, for little more than half the work."""
    product = left.new_empty(len(left), len(left))
    with full_precision(left.device):
        for some, _ in _strips(len(left), 384):
            product[: some.stop, some] = Linear(right[some])(left[: some.stop])
    return fill_lower_triangle(product)


def multiply_into(out: Tensor, left: Tensor, right: Tensor) -> None:
    """out = leftᵀ·right, for contiguous float64 matrices on the CPU."""
    if out.numel():
        transposes = right.numpy().T, left.numpy().T
        scipy.linalg.blas.dgemm(1, *transposes, c=out.numpy().T, trans_b=1, overwrite_c=1)


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A float64 covariance's eigenvalues, largest first, and its eigenvectors as columns.

    It reads the upper triangle, and may overwrite the matrix, which lies on the CPU.
    """
    # SciPy's LAPACK is the faster, but its threads then spin and hold torch's up for 0.1 s.
    if len(matrix) <= 1024:
        values, vectors = torch.linalg.eigh(matrix, "U")
        return values.flip(0).clamp_min(0), vectors.flip(1).contiguous()
    lapack, blas = scipy.linalg.lapack, scipy.linalg.blas
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(
        matrix.numpy().T, lower=1, lwork=64 * len(matrix), overwrite_a=1
    )
    # Negated, so that the largest comes first.
    negated, columns = scipy.linalg.eigh_tridiagonal(-diagonal, -beside)
    basis = np.ascontiguousarray(columns)
    # LAPACK would undo the reflections 32 at a time. Wider products take half as long.
    for start in reversed(range(0, len(factors), 192)):
        scales = factors[start : start + 192]
        normals = np.asfortranarray(np.tril(reflectors[start + 1 :, start : start + len(scales)]))
        np.fill_diagonal(normals, 1)
        overlaps = scales[:, None] * blas.dsyrk(1, normals, trans=1)
        mixing = blas.dtrsm(1, overlaps, np.diag(scales), diag=1)
        rest = basis[start + 1 :].T  # becomes (I − normals·mixing·normalsᵀ)·rest, transposed
        weights = blas.dgemm(1, blas.dgemm(1, rest, normals), mixing, trans_b=1)
        blas.dgemm(-1, weights, normals, beta=1, c=rest, trans_b=1, overwrite_c=1)
    return torch.from_numpy(-negated).clamp_min(0), torch.from_numpy(basis)
