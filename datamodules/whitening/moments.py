"""Means and covariances in bounded memory: exact sums for 8-bit pixels, float64 for floats."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.devices import HOST, fits_on
from ..ops.matmul import has_float64, has_int8_products
from ..ops.symmetric import add_upper_gram, fill_lower_triangle
from .mirror import (
    basis_lengths,
    block_coordinates,
    covariance_blocks,
    half_shapes,
    join_halves,
    split_halves,
)

CHUNK_BYTES = 2**26

Center = Literal["pixel", "channel", "none"]


def check_finite(sums: Tensor) -> None:
    if not sums.isfinite().all():
        raise ValueError("Can't fit statistics: the images hold NaN or infinite values.")


def centre_for(mean: Tensor, center: Center, *, mirror: bool) -> Tensor:
    """What a step subtracts, given the mean image (C, H, W)."""
    if center == "channel":
        return mean.mean((1, 2), keepdim=True).expand_as(mean).contiguous()
    if center == "none":
        return torch.zeros_like(mean)
    return (mean + mean.flip(2)) / 2 if mirror else mean


class _Sums:
    """The sums of rows and of their outer products, taken a large chunk at a time."""

    def __init__(self, size: int, dtype: torch.dtype, device: torch.device) -> None:
        self.size, self.count, self.filled = size, 0, 0
        # A column of ones makes the products hold each value's sum too.
        width = size + 1
        if dtype == torch.int8 and size > 256:
            width = (size // 64 + 1) * 64  # whole cache lines
        rows = min(max(CHUNK_BYTES // (size * max(4, dtype.itemsize)), 2048), 2**16)
        self.chunk = torch.empty(rows, width, dtype=dtype, device=device)
        self.chunk[:, size:] = 1
        self.total = torch.zeros(width, width, dtype=torch.float64, device=device)

    def add(self, rows: Tensor) -> None:
        for part in rows.split(len(self.chunk)):
            if self.filled + len(part) > len(self.chunk):
                self._flush()
            self.chunk[self.filled : self.filled + len(part), : self.size] = part
            self.filled += len(part)

    def _flush(self) -> None:
        add_upper_gram(self.total, self.chunk[: self.filled])
        self.count, self.filled = self.count + self.filled, 0

    def mean_and_covariance(self) -> tuple[Tensor, Tensor]:
        """(size,) and (size, size), on the host."""
        self._flush()
        total, size = self.total.cpu(), self.size
        mean = total[:size, size] / self.count
        check_finite(mean)
        products = fill_lower_triangle(total[:size, :size])
        return mean, torch.addr(products, mean, mean, beta=1 / self.count, alpha=-1)


def _summing_device(batch: Tensor) -> torch.device:
    """8-bit images stay on their device if it has room for the totals.

    Floats need float64 products, which many GPUs run slower than their host does.
    """
    stays = batch.dtype == torch.uint8 and has_float64(batch.device)
    needed = 8 * batch[0].numel() ** 2
    return batch.device if stays and fits_on(batch.device, needed) else HOST


def _stored_moments(batches: Iterable[Tensor], *, in_halves: bool) -> tuple[Tensor, list[Tensor]]:
    """The mean image of the values as they are, and the covariance of the whole or of each half."""
    batches = iter(batches)
    first = next(batches)
    shape, device = first.shape[1:], _summing_device(first)
    # Sums about a point near the mean lose nothing to cancellation, and keep integers small.
    origin = first.cpu().double().mean(0)
    dtype = torch.float64
    if first.dtype == torch.uint8 and has_int8_products(device):
        dtype, origin = torch.int8, torch.full_like(origin, 128)
    elif first.dtype == torch.uint8:
        dtype, origin = torch.float32, origin.round()
    # Sums and differences of two pixels overflow int8, so there the covariance is split instead.
    split_first = in_halves and dtype != torch.int8
    shapes = half_shapes(shape) if split_first else [shape]
    sums = [_Sums(part.numel(), dtype, device) for part in shapes]
    subtracted = origin.to(device, torch.uint8 if dtype == torch.int8 else dtype)
    for batch in chain([first], batches):
        values = batch.to(device).to(subtracted.dtype, copy=True).sub_(subtracted).view(dtype)
        for total, part in zip(
            sums, split_halves(values) if split_first else [values], strict=True
        ):
            total.add(part.flatten(1))

    means, blocks = zip(*(total.mean_and_covariance() for total in sums), strict=True)
    if split_first:
        offset = join_halves(means[0].view(shapes[0]), means[1].view(shapes[1])) / 2
        return origin + offset, list(blocks)
    blocks = covariance_blocks(blocks[0], shape) if in_halves else blocks
    return origin + means[0].view(shape), list(blocks)


@dataclass
class Moments:
    centre: Tensor  # (C, H, W)
    blocks: list[Tensor]  # the covariance about it, or that of each mirror half; divided by N


def moments(
    batches: Iterable[Tensor], affine: Affine, center: Center = "pixel", *, mirror: bool = False
) -> Moments:
    """The moments of `affine(batch)`, derived from those of the values as they are stored.

    With `mirror`, which needs a width of 2 or more, they are those of the images and their mirrors.
    The affine map's scale must be the same for a whole channel.
    """
    stored_mean, blocks = _stored_moments(batches, in_halves=mirror)
    shape, mean = stored_mean.shape, (stored_mean - affine.centre) * affine.scale
    centre = centre_for(mean, center, mirror=mirror)
    scales = [affine.scale.expand(shape).flatten()]
    if mirror:
        halves = zip(half_shapes(shape), basis_lengths(shape), strict=True)
        scales = [affine.scale.expand(half).flatten() / lengths for half, lengths in halves]
    offsets = block_coordinates((mean - centre)[None], in_halves=mirror)
    for block, scale, (offset,) in zip(blocks, scales, offsets, strict=True):
        block.mul_(scale).mul_(scale[:, None]).addr_(offset, offset)
    return Moments(centre, blocks)
