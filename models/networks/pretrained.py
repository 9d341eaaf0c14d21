"""A network with published weights, behind the resizing and normalization that they expect."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class TrainedOn:
    """The images that a set of weights was trained on."""

    size: Sequence[int]  # (H, W)
    mean: Sequence[float]  # of each channel, for pixels in 0–1
    std: Sequence[float]
    interpolation: str  # "bilinear" or "bicubic"


class Pretrained(nn.Module):
    """Takes grey or colour pixels in 0–1, of any size.

    Only `fit` fetches the weights, so a network that a checkpoint fills needs no download.

    Args:
        body: The network, with a head for the new classes.
        download: Gives the same network with the published weights, and any head.
        normalize: If false, the images are only resized.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        body: nn.Module,
        download: Callable[[], nn.Module],
        trained_on: TrainedOn,
        *,
        normalize: bool,
    ) -> None:
        super().__init__()
        self.body, self.download, self.trained_on = body, download, trained_on
        mean, std = (trained_on.mean, trained_on.std) if normalize else ([0.0] * 3, [1.0] * 3)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def fit(self, batches: Iterable[Sequence[Tensor]] = ()) -> None:
        """Load the published weights. A head for another number of classes stays as it began."""
        try:
            published = self.download().state_dict()
        except Exception as error:  # the hubs' clients have many kinds
            cause = " ".join(str(error).split())
            raise ValueError(f"The pretrained weights could not be fetched: {cause}") from error
        weights = self.body.state_dict()
        weights.update({k: published[k] for k in weights if published[k].shape == weights[k].shape})
        self.body.load_state_dict(weights)

    def forward(self, images: Tensor) -> Tensor:
        size, mode = tuple(self.trained_on.size), self.trained_on.interpolation
        if images.shape[2:] != size:  # with antialias, torch resizes as Pillow does
            images = F.interpolate(images.float(), size, mode=mode, antialias=True).to(images.dtype)
        logits: Tensor = self.body((images - self.mean) / self.std)  # grey broadcasts to colour
        return logits
