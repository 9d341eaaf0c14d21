"""The principal directions of few images with many values, from their N × N Gram matrix.

For centred rows X (N, D), X·Xᵀ has the nonzero eigenvalues of Xᵀ·X, and each of its eigenvectors u
gives one of the covariance's as Xᵀ·u, scaled to length 1.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.symmetric import add_upper_gram, eigh, multiply_into
from .mirror import block_coordinates, half_shapes
from .moments import Center, centre_for, check_finite

VALUES_AT_ONCE = 2**23
NOISE_FLOOR = 1e-12  # below this share of the largest, an eigenvalue may be a rounding error


def gram_spectra(
    images: Tensor, affine: Affine, center: Center, *, mirror: bool
) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """The centre of `affine(images)`, and the spectrum of the whole or of each mirror half.

    A spectrum of `size` values is all eigenvalues (size,), largest first, and the eigenvectors
    (size, rank) of those that are not zero.
    """
    count, shape = len(images), images.shape[1:]
    lines = images.flatten(1, 2)  # (N, C·H, W), of which a few at a time become float64
    step = max(1, VALUES_AT_ONCE // (count * shape[2]))
    stored_mean = torch.cat([part.double().mean(0) for part in lines.split(step, 1)]).view(shape)
    check_finite(stored_mean)
    mean = (stored_mean - affine.centre) * affine.scale
    centre = centre_for(mean, center, mirror=mirror)
    origin = (stored_mean + (centre - mean) / affine.scale).flatten(0, 1)
    scale = affine.scale.expand(shape).flatten(0, 1)

    def columns() -> Iterator[list[Tensor]]:
        """Some columns of X at a time, for each block."""
        for start in range(0, len(origin), step):
            some = slice(start, start + step)
            values = lines[:, some].to(torch.float64, copy=True)
            yield block_coordinates(values.sub_(origin[some]).mul_(scale[some]), in_halves=mirror)

    sizes = [part.numel() for part in (half_shapes(shape) if mirror else [shape])]
    grams = [torch.zeros(count, count, dtype=torch.float64) for _ in sizes]
    for blocks in columns():
        for gram, block in zip(grams, blocks, strict=True):
            add_upper_gram(gram, block.T)
    values, weights = zip(*(_decompose(grams.pop(0), size) for size in sizes), strict=True)

    vectors = [w.new_empty(size, w.shape[1]) for w, size in zip(weights, sizes, strict=True)]
    filled = [0] * len(sizes)
    for blocks in columns():
        for n, block in enumerate(blocks):
            start, filled[n] = filled[n], filled[n] + block.shape[1]
            multiply_into(vectors[n][start : filled[n]], block, weights[n])
    # Where nothing varies, any direction will do.
    vectors = [v if v.numel() else torch.eye(len(v), 1, dtype=v.dtype) for v in vectors]
    return centre, list(zip(values, vectors, strict=True))


def _decompose(upper_gram: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The eigenvalues (size,), and the weights (N, rank) that mix the images into eigenvectors."""
    squares, vectors = eigh(upper_gram)
    rank = min(size, int((squares > NOISE_FLOOR * squares[0]).sum()))
    values = squares.new_zeros(size)
    values[:rank] = squares[:rank] / len(upper_gram)
    return values, (vectors[:, :rank] / squares[:rank].sqrt()).contiguous()
