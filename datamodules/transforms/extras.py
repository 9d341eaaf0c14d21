"""The steps that are ours: transforms that torchvision lacks, and wrappers of other steps."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..ops.arguments import check_choice, check_integer
from .forms import FORMS, as_tensor
from .kernels.builder import Builder, name_of
from .kernels.crops import FlipByEpoch
from .kernels.erasing import CoverSquare
from .kernels.index_maps import append_map
from .kernels.registry import Step, adapts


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


@adapts(Cutout)
def cutout(step: Cutout, builder: Builder) -> None:
    square = CoverSquare(builder.shape[1:], step.size)
    append_map(builder, step, square, fill=builder.fill(step, step.fill))


@adapts(AlternatingFlip)
def alternating_flip(step: AlternatingFlip, builder: Builder) -> None:
    append_map(builder, step, FlipByEpoch(builder.shape[2]))


class _Wrapper:
    def __init__(self, step: Step) -> None:
        if isinstance(step, type) or not callable(step):
            raise ValueError(
                f"{type(self).__name__} needs a transform or a function, got {step!r}."
            )
        self.transforms = [step]
        self.__name__ = name_of(step)

    def __call__(self, images: Any) -> Any:
        return self.transforms[0](images)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms[0]!r})"


class Batched(_Wrapper):
    """Marks a step that takes a whole float batch on the device, as kornia's do."""


class PerImage(_Wrapper):
    """Runs a step image by image, even if it has a kernel.

    Args:
        step: Returns one image: Pillow's, an array (H, W, C) or a tensor (C, H, W).
        takes: What it gets: a "uint8" tensor (C, H, W), a "float" one in 0–1, a "pillow" image, or
            a "numpy" array (H, W, C) of uint8. Without it, the rules for any other step decide.
    """

    def __init__(
        self, step: Step, takes: Literal["uint8", "float", "pillow", "numpy"] | None = None
    ) -> None:
        super().__init__(step)
        check_choice("takes", takes, (None, *FORMS))
        self.takes = takes

    def __call__(self, image: Any) -> Any:
        if self.takes is None:
            return super().__call__(image)
        return as_tensor(super().__call__(FORMS[self.takes](image)))


class Views:
    """Several views of each image, each from its own list of steps and with its own draws.

    As `augment`, it makes batches ([first view's images, second view's images, …], labels).
    """

    def __init__(self, *lists: Any) -> None:
        if not lists:
            raise ValueError("Views needs a list of steps for each view.")
        self.lists = [list(steps) if isinstance(steps, list) else steps for steps in lists]

    def __repr__(self) -> str:
        return f"Views({', '.join(map(repr, self.lists))})"
