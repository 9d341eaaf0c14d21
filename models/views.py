"""Other views of a ready batch: smaller early in training, shifted and mirrored at test time."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor

TTA_MODES = ("none", "flip", "shift", "flip_shift")


def resized(images: Tensor, scales: Sequence[float], progress: float) -> Tensor:
    """Progressive resizing: each of `scales` holds for an equal part of the run."""
    scale = scales[int(progress * len(scales))] if scales else 1
    size = [max(1, round(side * scale)) for side in images.shape[2:]]
    return images if scale == 1 else F.interpolate(images, size, mode="bilinear")


def averaged_logits(
    network: Callable[[Tensor], Tensor], images: Tensor, logits: Tensor, mode: str
) -> Tensor:
    """Test-time augmentation, given the plain `logits`. Two shifts share half the weight."""

    def with_mirror(view: Tensor, plain: Tensor) -> Tensor:
        return (plain + network(view.flip(3))) / 2 if "flip" in mode else plain

    logits = with_mirror(images, logits)
    if "shift" not in mode:
        return logits
    padded = F.pad(images, [1] * 4, mode="reflect")
    first, second = (
        with_mirror(v, network(v)) for v in (padded[..., :-2, :-2], padded[..., 2:, 2:])
    )
    return logits / 2 + (first + second) / 4
