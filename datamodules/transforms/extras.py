"""The transforms that torchvision lacks, and marks that choose a step's backend."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.arguments import check_integer


class Cutout(nn.Module):
    """Fills a `size` × `size` square around a uniformly drawn pixel. The border may clip it."""

    def __init__(self, size: int, fill: float | Sequence[float] = 0) -> None:
        super().__init__()
        self.size, self.fill = check_integer("size", size, 1), fill

    def forward(self, image: Tensor) -> Tensor:
        top, left = (int(torch.randint(side, ())) - self.size // 2 for side in image.shape[-2:])
        image = image.clone()
        square = image[..., max(top, 0) : top + self.size, max(left, 0) : left + self.size]
        square[...] = torch.tensor(self.fill).view(-1, 1, 1)
        return image

    def extra_repr(self) -> str:
        return f"size={self.size}, fill={self.fill}"


class AlternatingFlip(nn.Module):
    """Mirrors a random half of the images in one epoch, and the other half in the next.

    Each image is seen both ways in any two epochs in a row, which helps short runs.
    """

    def forward(self, image: Tensor) -> Tensor:
        raise ValueError(
            "AlternatingFlip must know the epoch: it runs only in a DataModule's list."
        )


class _Mark:
    def __init__(self, step: Callable[..., Any]) -> None:
        self.transforms = [step]
        self.__name__ = getattr(step, "__name__", type(step).__name__)

    def __call__(self, images: Any) -> Any:
        return self.transforms[0](images)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms[0]!r})"


class Batched(_Mark):
    """Marks a step that takes a whole float batch on the device, as kornia's do."""


class PerImage(_Mark):
    """Runs a step image by image, even if it has a kernel."""
