"""Resizing, and cropping with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from ...ops.matmul import full_precision
from .boxes import draw_corners, draw_sides
from .builder import Builder, name_of
from .contract import Drawn, Kernel
from .fixed import Function
from .pixels import to_bytes
from .registry import adapts
from .warps import interpolation_of


def _weights(start: Tensor, length: Tensor, side: int, outputs: int, antialias: bool) -> Tensor:
    """(N, outputs, side): a triangle around each output pixel's centre, cut to the crop."""
    start, length = start.reshape(-1, 1, 1), length.reshape(-1, 1, 1)
    source = torch.arange(side, device=start.device) + 0.5 - start
    centres = (torch.arange(outputs, device=start.device)[:, None] + 0.5) * (length / outputs)
    reach = (length / outputs).clamp_min(1) if antialias else 1
    inside = ((source > 0) & (source < length)).float()
    weights = inside.sub((source / reach - centres / reach).abs_()).clamp_min_(0)
    return weights.div_(weights.sum(2, keepdim=True))


def resized_crop(images: Tensor, boxes: Tensor, size: Sequence[int], antialias: bool) -> Tensor:
    """Each image's box (top, left, height, width), resized bilinearly to `size`."""
    (top, left, h, w), (height, width) = boxes.T, images.shape[2:]
    down = _weights(top, h, height, size[0], antialias)
    across = _weights(left, w, width, size[1], antialias)
    with full_precision(images.device):
        # Each product moves its axis to the front, so the channels need no copy, and end last.
        narrowed = across @ images.float().flatten(1, 2).mT
        resized = down @ narrowed.view(len(images), -1, height).mT
    resized = resized.view(len(images), *size, -1).permute(0, 3, 1, 2)
    return resized if images.is_floating_point() else to_bytes(resized.round_())


@dataclass
class ResizedCrop(Kernel):
    image_size: tuple[int, ...]
    size: Sequence[int]
    scale: Sequence[float]
    ratio: Sequence[float]
    antialias: bool

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        """Where no try fits, the box is central."""
        height, width = self.image_size
        ratio = min(max(width / height, min(self.ratio)), max(self.ratio))
        central = min(height, round(width / ratio)), min(width, round(height * ratio))

        def fits(w: np.ndarray, h: np.ndarray) -> np.ndarray:
            return (w > 0) & (w <= width) & (h > 0) & (h <= height)

        areas = [share * height * width for share in self.scale]
        sides, found = draw_sides(rng, count, areas, self.ratio, fits)
        sides = np.where(found[:, None], sides[:, ::-1], central)
        room = self.image_size - sides
        corner = np.where(found[:, None], draw_corners(rng, room), room // 2)
        return (np.concatenate([corner, sides], axis=1, dtype=np.float32),)

    def apply(self, images: Tensor, boxes: Tensor) -> Tensor:
        return resized_crop(images, boxes, self.size, self.antialias)


def _resize(images: Tensor, **options: Any) -> Tensor:
    images = images.contiguous(memory_format=torch.channels_last)  # twice as fast in it
    resized: Tensor = TF.resize(images, **options)
    return resized


def _works_on_tensors(step: Any) -> bool:
    return interpolation_of(step) in ("nearest", "nearest-exact", "bilinear", "bicubic")


@adapts("Resize", covers=_works_on_tensors)
def resize(step: Any, builder: Builder) -> None:
    options = {name: getattr(step, name) for name in ("size", "interpolation", "max_size")}
    function = partial(_resize, antialias=bool(step.antialias), **options)
    builder.append(Function(function, blockwise=False), name_of(step))


@adapts("RandomResizedCrop", covers=lambda step: interpolation_of(step) == "bilinear")
def random_resized_crop(step: Any, builder: Builder) -> None:
    crop = ResizedCrop(builder.shape[1:], step.size, step.scale, step.ratio, bool(step.antialias))
    builder.append(crop, name_of(step))
