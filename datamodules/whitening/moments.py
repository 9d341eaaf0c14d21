"""Means and covariances in bounded memory: exact sums for 8-bit pixels, float64 for floats."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.matmul import add_upper_gram, has_float64


def for_summing(batch: Tensor) -> Tensor:
    return batch if has_float64(batch.device) else batch.cpu()


def check_finite(sums: Tensor) -> None:
    if not sums.isfinite().all():
        raise ValueError("Can't fit statistics: the images hold NaN or infinite values.")


@dataclass
class Moments:
    count: int
    mean: Tensor  # (C, H, W)
    covariance: Tensor  # of the flattened images, divided by count


def moments(batches: Iterable[Tensor], affine: Affine) -> Moments:
    """The moments of `affine(batch)`, derived from those of the values as they are stored."""
    batches = map(for_summing, batches)
    first = next(batches)
    shape, size, device = first.shape[1:], first[0].numel(), first.device
    exact = first.dtype == torch.uint8
    # Sums about a point near the mean lose nothing to cancellation, and 128 makes uint8 int8.
    origin = first.new_full((size,), 128) if exact else first.flatten(1).double().mean(0)
    chunk_rows = min(max(2**24 // size, 2048), 2**16)
    # A column of ones makes the Gram matrix hold each value's sum too.
    padded = (size // 64 + 1) * 64 if exact and size > 256 else size + 1  # to whole cache lines
    chunk = torch.zeros(chunk_rows, padded, dtype=origin.dtype, device=device)
    chunk[:, size] = 1
    sums = torch.zeros(padded, padded, dtype=torch.float64, device=device)
    count = filled = 0

    def flush() -> None:
        add_upper_gram(sums, chunk[:filled].view(torch.int8) if exact else chunk[:filled])

    for batch in chain([first], batches):
        for rows in batch.flatten(1).split(chunk_rows):
            if filled + len(rows) > chunk_rows:
                flush()
                filled = 0
            torch.sub(rows, origin, out=chunk[filled : filled + len(rows), :size])
            filled += len(rows)
            count += len(rows)
    flush()

    gram, offset = sums[:size, :size], sums[:size, size] / count
    check_finite(offset)
    scale = affine.scale.to(device).expand(shape).flatten()
    sums.triu_()
    covariance = gram + gram.T
    covariance.diagonal().div_(2)
    covariance.addr_(offset, offset, beta=1 / count, alpha=-1).mul_(scale).mul_(scale[:, None])
    mean = ((origin + offset).view(shape).cpu() - affine.centre) * affine.scale
    return Moments(count, mean.to(device), covariance)
