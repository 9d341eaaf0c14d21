"""Warps that are not affine: perspective and elastic ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .constants import Constants
from .containers import append_sometimes
from .contract import Drawn, Kernel
from .filters import blur, check_blur_fits, gaussian
from .index_maps import pixel_grid
from .noise import SHARES, draw_keys, keyed_noise
from .registry import adapts
from .warps import Sampler, can_sample, project

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])  # x and y, clockwise from the top left


def homographies(corners: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """(N, 3, 3): each takes its `corners` (N, 4, 2) to those of an image of `size` (H, W)."""
    points = np.concatenate([corners, np.ones_like(corners[..., :1])], axis=2, dtype=np.float64)
    # With p₃ = Σ λᵢ pᵢ over the first three corners, and q likewise for the image's, the map takes
    # λᵢ pᵢ to μᵢ qᵢ. Cross products stand in for the inverse, so no quadrangle is singular.
    inverse = np.cross(points[:, [1, 2, 0]], points[:, [2, 0, 1]])
    shares = (inverse * points[:, 3:]).sum(2, keepdims=True)
    inverse *= shares[:, [1, 2, 0]] * shares[:, [2, 0, 1]]
    targets = np.c_[_CORNERS[:3] * (np.array(size[::-1]) - 1), np.ones(3)].T * [1, -1, 1]
    matrices = targets @ inverse
    return np.asarray(matrices / np.abs(matrices).max((1, 2), keepdims=True).clip(1))


@dataclass(eq=False)
class Perspective(Kernel):
    """Moves each corner inward, by up to `distortion` times half the side."""

    size: tuple[int, ...]
    distortion: float
    sampler: Sampler

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (rng.random((count, 4, 2)),)

    def prepare(self, luck: np.ndarray) -> tuple[Any, ...]:
        sides = np.array(self.size[::-1])
        inward = np.floor(luck * (np.floor(self.distortion * (sides // 2)) + 1))
        matrices = homographies(np.where(_CORNERS, sides - 1 - inward, inward), self.size)
        # torchvision's coordinates put the first pixel's centre at 0.5, and ours at 0.
        matrices[..., 2] += (matrices[..., 0] + matrices[..., 1]) / 2
        matrices[:, :2] -= matrices[:, 2:] / 2
        return matrices, self.sampler.fill

    def apply(self, images: Tensor, matrices: Tensor, fill: Tensor | None) -> Tensor:
        places = project(matrices, self.size)
        far = -2 * max(self.size)  # for pixels on the horizon
        places = (places[:, :2] / places[:, 2:]).nan_to_num_(far, far, far)
        return self.sampler(images, places, fill)


@cache
def _uniform_quantiles() -> Constants:
    return Constants(SHARES - 0.5)


@dataclass(eq=False)
class Elastic(Kernel):
    """Moves each pixel by blurred noise. `alpha`, `sigma` and `taps` are for x, then for y."""

    size: tuple[int, ...]
    alpha: Sequence[float]
    sigma: Sequence[float]
    taps: Sequence[int]
    sampler: Sampler

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (draw_keys(rng, count),)

    def prepare(self, keys: np.ndarray) -> tuple[Any, ...]:
        axes = list(zip(self.size, np.maximum(self.sigma[::-1], 1e-3), strict=True))
        blurs = tuple(
            tuple(gaussian(np.array([sigma]), side, taps) for side, sigma in axes)
            for taps in self.taps
        )
        return keys, blurs, self.sampler.fill

    def apply(self, images: Tensor, keys: Tensor, blurs: Any, fill: Tensor | None) -> Tensor:
        noise = keyed_noise(torch.Size([len(images), 2, *self.size]), keys, _uniform_quantiles())
        starts = pixel_grid(self.size, images.device)[::-1]
        places = [
            torch.add(starts[axis], blur(noise[:, axis, None], *blurs[axis]), alpha=alpha)
            for axis, alpha in enumerate(self.alpha)
        ]
        return self.sampler(images, torch.cat(places, dim=1), fill)


@adapts("RandomPerspective", covers=can_sample)
def random_perspective(step: Any, builder: Builder) -> None:
    kernel = Perspective(builder.shape[1:], step.distortion_scale, Sampler.of(step, builder))
    append_sometimes(builder, step, kernel)


@adapts("ElasticTransform", covers=can_sample)
def elastic_transform(step: Any, builder: Builder) -> None:
    size, taps = builder.shape[1:], [int(8 * max(sigma, 0) + 1) | 1 for sigma in step.sigma]
    check_blur_fits(step, [max(taps)] * 2, size)
    kernel = Elastic(size, step.alpha, step.sigma, taps, Sampler.of(step, builder))
    builder.append(kernel, name_of(step))
