"""Global contrast normalization."""

import math

import torch
from torch import Tensor, nn

from .base import on_batch_or_image, unit_scale


class ContrastNormalize(nn.Module):
    """Subtracts each image's own mean, and scales it to the Euclidean length `scale`.

    Without `scale` each image gets deviation 1. A blank image becomes zeros. The step forgets
    brightness and contrast, so it has no inverse.
    """

    def __init__(self, scale: float | None = None) -> None:
        super().__init__()
        if scale is not None and not (isinstance(scale, int | float) and 0 < scale < math.inf):
            raise ValueError(f"scale must be a positive number or None, got {scale!r}.")
        self.scale = scale

    def forward(self, images: Tensor) -> Tensor:
        return on_batch_or_image(self._normalize, images)

    def _normalize(self, images: Tensor) -> Tensor:
        values = unit_scale(images)(images)
        # Subtracting a pixel first leaves a blank image exactly zero, with no rounding to amplify.
        values = values - values[:, :1, :1, :1]
        values = values - values.mean((1, 2, 3), keepdim=True)
        length = torch.linalg.vector_norm(values, dim=(1, 2, 3), keepdim=True)
        scale = self.scale or math.sqrt(images.shape[1:].numel())
        normalized: Tensor = values * (scale / torch.where(length > 0, length, 1))
        return normalized

    def extra_repr(self) -> str:
        return f"scale={self.scale}"
