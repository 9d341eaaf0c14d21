"""Resizing, and cropping with it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from ...ops.matmul import full_precision
from ..compiled import CompiledTransforms, name_of, to_bytes
from ..draws import Draws, send
from ..registry import kernel
from .boxes import draw_sides
from .warps import interpolation_of

# Past this side, a CPU resizes one image after another faster than it multiplies dense weights.
MAX_DENSE_SIDE = 96


def _works_on_tensors(step: Any) -> bool:
    return interpolation_of(step) in ("nearest", "nearest-exact", "bilinear", "bicubic")


@kernel("Resize", covers=_works_on_tensors)
def resize(step: Any, chain: CompiledTransforms) -> None:
    antialias = bool(step.antialias)

    def op(images: Tensor, draws: Draws) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)  # twice as fast in it
        resized: Tensor = TF.resize(images, step.size, step.interpolation, step.max_size, antialias)
        return resized

    chain.append(op, name_of(step))


def _draw_boxes(step: Any, height: int, width: int, draws: Draws, count: int) -> np.ndarray:
    """Top, left, height and width, (4, count). Where no try fits, the box is central."""
    ratio = np.clip(width / height, min(step.ratio), max(step.ratio))
    central = min(width, round(height * ratio)), min(height, round(width / ratio))

    def fits(w: np.ndarray, h: np.ndarray) -> np.ndarray:
        return (w > 0) & (w <= width) & (h > 0) & (h <= height)

    sides, found = draw_sides(step, height * width, draws, count, fits, central)
    room = np.array([[height], [width]]) - sides[::-1]
    corner = np.where(found, draws.rng.integers(room, endpoint=True), room // 2)
    return np.concatenate([corner, sides[::-1]])


def _weights(start: Tensor, length: Tensor, side: int, outputs: int, antialias: bool) -> Tensor:
    """(N, outputs, side): a triangle around each output pixel's centre, cut to the crop."""
    start, length = start.view(-1, 1, 1), length.view(-1, 1, 1)
    source = torch.arange(side, device=start.device) + 0.5 - start
    centres = (torch.arange(outputs, device=start.device)[:, None] + 0.5) * (length / outputs)
    reach = (length / outputs).clamp_min(1) if antialias else 1
    inside = ((source > 0) & (source < length)).float()
    weights = inside.sub((source / reach - centres / reach).abs_()).clamp_min_(0)
    return weights.div_(weights.sum(2, keepdim=True))


@kernel("RandomResizedCrop", covers=_works_on_tensors)
def random_resized_crop(step: Any, chain: CompiledTransforms) -> None:
    height, width = chain.shape[1:]
    antialias = bool(step.antialias)

    def by_products(images: Tensor, draws: Draws) -> Tensor:
        top, left, h, w = send(_draw_boxes(step, height, width, draws, len(images)), images.device)
        down = _weights(top, h, height, step.size[0], antialias)
        across = _weights(left, w, width, step.size[1], antialias)
        with full_precision(images.device):
            # Each product moves its axis to the front, so the channels need no copy, and end last.
            narrowed = across @ images.float().flatten(1, 2).mT
            resized = down @ narrowed.view(len(images), -1, height).mT
        resized = resized.view(len(images), *step.size, -1).permute(0, 3, 1, 2)
        return resized if images.is_floating_point() else to_bytes(resized.round_())

    def one_by_one(images: Tensor, draws: Draws) -> Tensor:
        boxes = _draw_boxes(step, height, width, draws, len(images)).T.tolist()
        return torch.stack([
            TF.resized_crop(image, *box, step.size, step.interpolation, antialias)
            for image, box in zip(images, boxes, strict=True)
        ])  # fmt: skip

    small = chain.device.type != "cpu" or max(height, width, *step.size) <= MAX_DENSE_SIDE
    dense = small and interpolation_of(step) == "bilinear"
    chain.append(by_products if dense else one_by_one, name_of(step))
