"""The two baselines: a linear classifier, and the nearest class mean."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


def linear(shape: Sequence[int], num_classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), num_classes))


class NearestMean(nn.Module):
    """Averages each class into its ideal image, and picks the nearest. It has nothing to train.

    The logits are the negative distances, "squared" or "absolute", for an average pixel.
    """

    means: Tensor
    counts: Tensor

    def __init__(self, shape: Sequence[int], num_classes: int, *, distance: str = "squared") -> None:
        super().__init__()
        if distance not in ("squared", "absolute"):
            raise ValueError(f"distance must be 'squared' or 'absolute', got {distance!r}.")
        self.distance = distance
        self.register_buffer("means", torch.zeros(num_classes, *shape))
        self.register_buffer("counts", torch.zeros(num_classes, dtype=torch.int64))

    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        sums = torch.zeros(self.means.shape, dtype=torch.float64)
        counts = torch.zeros(len(sums), dtype=torch.int64)
        for images, labels in batches:
            sums.index_add_(0, labels.cpu(), images.cpu().double())
            counts += labels.cpu().bincount(minlength=len(sums))
        self.means.copy_(sums / counts.clamp_min(1).view(-1, 1, 1, 1))
        self.counts.copy_(counts)

    def forward(self, images: Tensor) -> Tensor:
        # Differences, not a product: autocast leaves them alone, and nothing cancels.
        measure = torch.square if self.distance == "squared" else torch.abs
        distances = [measure(images.float() - mean).mean((1, 2, 3)) for mean in self.means]
        # A class with no training image is never picked.
        return -torch.stack(distances, dim=1).masked_fill(self.counts == 0, 1e30)
