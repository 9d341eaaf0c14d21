"""Per-channel standardization."""

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.matmul import has_float64
from .base import Statistics
from .linear_step import LinearStep
from .moments import check_finite
from .training_images import TrainingImages


class Standardize(LinearStep):
    """Gives each channel mean 0 and deviation 1 over the clean training images.

    A channel that never varies is only centred.
    """

    statistics = ("mean", "std")
    any_size = True
    std: Tensor

    def cache_key(self, images: TrainingImages) -> object:
        return "channels"

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        batches, affine = images.read()
        count, origin, sums = 0, torch.empty(0), torch.zeros(())
        for batch in (b if has_float64(b.device) else b.cpu() for b in batches):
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

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Affine:
        return Affine.of(device, dtype, centre=self.mean, scale=1 / self.std)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Affine:
        return Affine.of(device, dtype, centre=-self.mean / self.std, scale=self.std)
