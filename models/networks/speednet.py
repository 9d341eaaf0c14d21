"""The network of the CIFAR-10 speedruns, as Keller Jordan's airbench describes it."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import conv3x3, max_pooled_head, shift_only_norm


def _block(inputs: int, width: int, *, halve: bool) -> nn.Module:
    return nn.Sequential(
        *(conv3x3(inputs, width), nn.MaxPool2d(2) if halve else nn.Identity()),
        *(shift_only_norm(width), nn.GELU()),
        *(conv3x3(width, width), shift_only_norm(width), nn.GELU()),
    )


class SpeedNet(nn.Module):
    """A frozen convolution that whitens 2 × 2 patches, then one block for each of `widths`."""

    whitening: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        num_classes: int,
        *,
        widths: Sequence[int] = (64, 256, 256),
        fit_images: int = 5000,
    ) -> None:
        super().__init__()
        self.fit_images = fit_images
        channels, side = shape[0], min(shape[1:]) - 1
        self.register_buffer("whitening", torch.zeros(8 * channels, channels, 2, 2))
        self.layers = nn.Sequential(nn.GELU())
        for inputs, width in zip([8 * channels, *widths], widths, strict=False):
            self.layers.append(_block(inputs, width, halve=side >= 6))
            side = side // 2 if side >= 6 else side
        self.layers.append(max_pooled_head(widths[-1], num_classes))

    def fit(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """The filters are the patches' principal directions at unit variance, in both signs."""
        moments, seen = [], 0
        for images, *_ in batches:
            patches = F.unfold(images[: self.fit_images - seen].float(), 2)
            moments.append((patches @ patches.mT).sum(0) / patches.shape[2])
            seen += len(patches)
            if seen == self.fit_images:
                break
        variances, directions = torch.linalg.eigh(torch.stack(moments).cpu().double().sum(0) / seen)
        filters = (directions / (variances + 5e-4).sqrt()).T
        self.whitening.copy_(torch.cat([filters, -filters]).reshape(self.whitening.shape))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(F.conv2d(images, self.whitening))
        return logits
