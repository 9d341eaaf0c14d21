"""Colour, grey and noise. On uint8 they round down after each change, as torchvision does."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...ops.blocks import in_blocks
from ..compiled import CompiledTransforms, name_of, to_bytes
from ..draws import Draws, send
from ..registry import kernel
from .shares import by_share


def _check_channels(step: object, chain: CompiledTransforms) -> None:
    if chain.shape[0] not in (1, 3):
        raise ValueError(f"{name_of(step)} needs 1 or 3 channels, got {chain.shape[0]}.")


def _luma(images: Tensor) -> Tensor:
    """(N, 1, H, W) from floats."""
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _grey(images: Tensor, rows: object = None) -> Tensor:
    grey = _luma(images.float())
    return grey if images.is_floating_point() else to_bytes(grey)


@kernel("Grayscale")
def grayscale(step: Any, chain: CompiledTransforms) -> None:
    _check_channels(step, chain)
    channels = step.num_output_channels
    chain.append(lambda x, _: in_blocks(_grey, x).expand(-1, channels, -1, -1), name_of(step))


@kernel("RandomGrayscale")
def random_grayscale(step: Any, chain: CompiledTransforms) -> None:
    _check_channels(step, chain)

    def op(images: Tensor, draws: Draws) -> Tensor:
        ways = draws.rng.random(len(images)) < step.p
        return by_share(images, ways, lambda grey, x, _: _grey(x).expand_as(x) if grey else x)

    chain.append(op, name_of(step))


def _turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate the hue, which keeps each pixel's largest and smallest channel value."""
    red, green, blue = images.split(1, dim=1)
    top = torch.maximum(torch.maximum(red, green), blue)
    bottom = torch.minimum(torch.minimum(red, green), blue)
    chroma = top - bottom
    # The way round the colour hexagon from red: up to half a turn, on green's side or on blue's.
    hue = (green - bottom).add_(blue - bottom).add_(top - red).div_(chroma.clamp_min(1e-12))
    hue = torch.add(turns, hue.copysign_(green - blue), alpha=1 / 6)
    # A channel is at the top within a sixth of a turn of its primary, at the bottom from a third.
    away = hue - torch.arange(3, device=images.device).view(3, 1, 1) / 3
    fall = away.sub_(away.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return torch.addcmul(top, fall, chroma, value=-1)


def _adjust(change: str, images: Tensor, factors: Tensor, *, as_bytes: bool) -> Tensor:
    """One of ColorJitter's changes, on floats in 0–255 (`as_bytes`) or 0–1. May work in place."""
    if change == "hue":
        images = _turn_hue(images, factors)
        return images.mul_(255.999 / 255).floor_() if as_bytes else images
    if change == "brightness":
        images.mul_(factors)
    else:
        grey = _luma(images).floor_() if as_bytes else _luma(images)
        grey = grey.mean((2, 3), keepdim=True) if change == "contrast" else grey
        images.mul_(factors).add_(grey.mul_(1 - factors))
    return images.clamp_(0, 255).floor_() if as_bytes else images.clamp_(0, 1)


@kernel("ColorJitter")
def color_jitter(step: Any, chain: CompiledTransforms) -> None:
    chain.require_pixels(step)
    _check_channels(step, chain)
    possible = ["brightness", "contrast"] + ["saturation", "hue"] * (chain.shape[0] == 3)
    changes = [change for change in possible if getattr(step, change) is not None]

    def op(images: Tensor, draws: Draws) -> Tensor:
        as_bytes, count = not images.is_floating_point(), len(images)
        values = images.to(torch.float32, copy=True)
        factors = [draws.uniform(getattr(step, change), count) for change in changes]
        # Each image has its own order, so in each round a share of the batch takes each change.
        # Writing the shares back in place is faster here than `by_share`, which copies each round.
        for taken in draws.rng.random((len(changes), count)).argsort(0):
            for number, change in enumerate(changes):
                chosen = np.flatnonzero(taken == number)
                if len(chosen):
                    rows = send(chosen, images.device, torch.int64)
                    factor = send(factors[number][chosen], images.device).view(-1, 1, 1, 1)
                    share = _adjust(change, values.index_select(0, rows), factor, as_bytes=as_bytes)
                    values.index_copy_(0, rows, share)
        return to_bytes(values) if as_bytes else values

    chain.append(op, name_of(step))


@kernel("GaussianNoise")
def gaussian_noise(step: Any, chain: CompiledTransforms) -> None:
    if step.clip:
        chain.require_pixels(step)
    if step.sigma < 0:
        raise ValueError(f"GaussianNoise's sigma must not be negative, got {step.sigma}.")
    chain.to_floats()

    def op(images: Tensor, draws: Draws) -> Tensor:
        noisy = draws.normal_like(images).mul_(step.sigma).add_(images).add_(step.mean)
        return noisy.clamp_(0, 1) if step.clip else noisy

    chain.append(op, name_of(step))
