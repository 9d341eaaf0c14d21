"""The way back from a list's output to pixels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ops.matmul import full_precision
from ..whitening.base import check_batch
from .extras import PerImage
from .form_rules import CONVERSIONS
from .kernels.builder import name_of
from .kernels.registry import Step, is_from_library, torchvision_classes, walk
from .per_image import NORMALIZERS


def _may_rescale(step: Step) -> bool:
    if isinstance(step, PerImage) and step.takes in ("pillow", "numpy"):
        return False
    unknown = (*NORMALIZERS, *torchvision_classes("Lambda"))
    return any(isinstance(inner, unknown) or not is_from_library(inner) for inner in walk(step))


def _undo(step: Step, images: Tensor) -> Tensor:
    if hasattr(step, "inverse"):
        images = step.inverse(images)
        return images
    if type(step) in torchvision_classes("Normalize"):
        mean, std = (torch.as_tensor(getattr(step, name)).to(images) for name in ("mean", "std"))
        return images * std.view(-1, 1, 1) + mean.view(-1, 1, 1)
    if type(step) in torchvision_classes("LinearTransformation"):
        matrix, mean = (getattr(step, name) for name in ("transformation_matrix", "mean_vector"))
        back = torch.linalg.pinv(matrix.cpu().double()).to(images)
        with full_precision(images.device):
            return torch.reshape(images.flatten(1) @ back + mean.to(images), images.shape)
    if _may_rescale(step) and type(step) is not torch.nn.Identity:
        raise ValueError(f"{name_of(step)} has no inverse, so there is no way back to pixels.")
    return images


def to_pixels(images: Tensor, *lists: Sequence[Step]) -> Tensor:
    """Undo the lists' normalizing steps, last first. What augmentation did stays in the images."""
    check_batch(images)
    for steps in reversed(lists):
        # Whatever stands before a list's first conversion works on 8-bit pixels.
        first = next((n for n, step in enumerate(steps) if isinstance(step, CONVERSIONS)), 0)
        for place, step in reversed(list(enumerate(steps))):
            if place >= first or isinstance(step, NORMALIZERS):
                images = _undo(step, images)
    return images
