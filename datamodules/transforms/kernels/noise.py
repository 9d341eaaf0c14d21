"""Noise that is a function of each image's key, and so the same on every device."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .constants import Constants
from .contract import Drawn, Kernel, draw_bits
from .registry import adapts

# Odd numbers that spread each bit of an int32 over the higher bits.
MULTIPLIERS = 0x21F0AAAD, 0x735A2D97
# Noise picks among a distribution's quantiles at these shares.
SHARES = (np.arange(2**16) + 0.5) / 2**16


@cache
def _normal_quantiles() -> Constants:
    return Constants(torch.special.ndtri(torch.from_numpy(SHARES)).numpy())


def draw_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 2) int32: 64 random bits for each image."""
    return draw_bits(rng, count).view(np.int32)


def keyed_noise(shape: torch.Size, keys: Tensor, quantiles: Constants) -> Tensor:
    """(N, C, H, W). A hash of the image's key and a counter picks each value's quantile."""
    size = shape[1:].numel()
    counter = torch.arange((size + 1) // 2, dtype=torch.int32, device=keys.device)
    bits = counter.mul_(MULTIPLIERS[1]) + keys[:, :1]
    bits ^= (bits >> 16).bitwise_and_(0xFFFF)
    bits.mul_(MULTIPLIERS[0]).add_(keys[:, 1:])
    bits ^= (bits >> 15).bitwise_and_(0x1FFFF)
    bits.mul_(MULTIPLIERS[1])
    high = (bits >> 16).bitwise_and_(0xFFFF)
    low = bits.bitwise_and_(0xFFFF).bitwise_xor_(high)
    picks = torch.cat([high, low[:, : size // 2]], dim=1)
    table: Tensor = quantiles.on(keys.device)[0]
    return table.index_select(0, picks.flatten()).view(shape)


def normal_noise(shape: torch.Size, keys: Tensor) -> Tensor:
    return keyed_noise(shape, keys, _normal_quantiles())


@dataclass
class AddNoise(Kernel):
    mean: float
    sigma: float
    clip: bool

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (draw_keys(rng, count),)

    def apply(self, images: Tensor, keys: Tensor) -> Tensor:
        noisy = images.add(normal_noise(images.shape, keys), alpha=self.sigma)
        noisy = noisy.add_(self.mean) if self.mean else noisy
        return noisy.clamp_(0, 1) if self.clip else noisy


@adapts("GaussianNoise")
def gaussian_noise(step: Any, builder: Builder) -> None:
    if step.clip:
        builder.require_pixels(step)
    if step.sigma < 0:
        raise ValueError(f"GaussianNoise's sigma must not be negative, got {step.sigma}.")
    builder.to_floats()
    builder.append(AddNoise(step.mean, step.sigma, step.clip), name_of(step))
