"""Per-channel standardization."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ..ops.affine import Affine
from .base import FittedStep, Statistics
from .moments import check_finite, for_summing


class Standardize(FittedStep):
    """Gives each channel mean 0 and deviation 1 over the clean training images.

    A channel that never varies is only centred.
    """

    statistics = ("mean", "std")
    any_size = True
    std: Tensor

    def measure_key(self, *, flipped: bool) -> object:
        return "channels"

    def measure(self, batches: Iterable[Tensor], affine: Affine, *, flipped: bool) -> Statistics:
        count, origin, sums = 0, torch.empty(0), torch.zeros(())
        for batch in map(for_summing, batches):
            if not count:  # about one of its pixels, a constant channel sums to exactly zero
                origin = batch[0, :, :1, :1].double()
            values = batch.to(torch.float64, copy=True).sub_(origin).flatten(2)
            sums = sums + torch.stack([values.sum(2).sum(0), values.square_().sum(2).sum(0)])
            count += batch[:, 0].numel()
        check_finite(sums)
        offset, square = (sums / count).cpu()[..., None, None]
        std = (square - offset**2).clamp_min(0).sqrt() * affine.scale.abs()
        mean = (origin.cpu() + offset - affine.centre) * affine.scale
        return {"mean": mean, "std": torch.where(std > 0, std, 1)}

    def operator(self, device: torch.device, dtype: torch.dtype) -> Affine:
        return Affine.of(device, dtype, centre=self.mean, scale=1 / self.std)

    def inverse_operator(self, device: torch.device, dtype: torch.dtype) -> Affine:
        return Affine.of(device, dtype, centre=-self.mean / self.std, scale=self.std)
