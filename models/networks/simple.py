"""The baselines: a linear classifier, a multilayer perceptron, and the nearest class mean."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..labels import is_labelled


def linear(shape: Sequence[int], num_classes: int) -> nn.Module:
    layer = nn.Linear(math.prod(shape), num_classes)
    # On whitened images, torch's own start is noise that a short run never unlearns.
    nn.init.normal_(layer.weight, std=1e-3)
    return nn.Sequential(nn.Flatten(), layer)


def mlp(
    shape: Sequence[int],
    num_classes: int,
    *,
    widths: Sequence[int] = (512, 512),
    dropout: float = 0.0,
) -> nn.Module:
    """One hidden layer with ReLU for each of `widths`."""
    layers, sizes = nn.Sequential(nn.Flatten()), [math.prod(shape), *widths]
    for inputs, width in pairwise(sizes):
        layers.extend([nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)])
    return layers.append(nn.Linear(sizes[-1], num_classes))


class NearestMean(nn.Module):
    """Averages each class into its ideal image, and picks the nearest. It has nothing to train.

    The logits are the negative distances, "squared" or "absolute", for an average pixel.
    """

    means: Tensor
    counts: Tensor

    def __init__(
        self, shape: Sequence[int], num_classes: int, *, distance: str = "squared"
    ) -> None:
        super().__init__()
        if distance not in ("squared", "absolute"):
            raise ValueError(f"distance must be 'squared' or 'absolute', got {distance!r}.")
        self.distance = distance
        self.register_buffer("means", torch.zeros(num_classes, math.prod(shape)))
        self.register_buffer("counts", torch.zeros(num_classes, dtype=torch.int64))

    def fit(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """An image counts towards each class by its soft label's weight, and not if unlabelled."""
        sums = torch.zeros(self.means.shape, dtype=torch.float64)
        weights = torch.zeros(len(sums), dtype=torch.float64)
        for batch in batches:
            rows, labels = batch[0].cpu().flatten(1).double(), batch[1].cpu()
            if labels.ndim == 1:
                known = is_labelled(labels)
                sums.index_add_(0, labels[known], rows[known])
                weights += labels[known].bincount(minlength=len(sums))
            else:
                shares = labels.double().clamp_min(0)
                sums.addmm_(shares.T, rows)
                weights += shares.sum(0)
        self.means.copy_(sums / weights.where(weights > 0, 1)[:, None])
        self.counts.copy_(weights.ceil())

    def forward(self, images: Tensor) -> Tensor:
        # Differences, not a product: autocast leaves them alone, and nothing cancels.
        measure = torch.square if self.distance == "squared" else torch.abs
        rows = images.flatten(1).float()
        distances = [measure(rows - mean).mean(1) for mean in self.means]
        # A class with no training image is never picked.
        return -torch.stack(distances, dim=1).masked_fill(self.counts == 0, 1e30)
