"""Sampling images at any places, and with it rotations and affine maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel, between
from .index_maps import (
    IndexMap,
    Places,
    append_map,
    clamp_inside,
    filled,
    gather,
    has_plain_fill,
    pixel_grid,
)
from .pixels import rounded_like
from .registry import adapts


def interpolation_of(step: Any) -> str:
    return str(getattr(step.interpolation, "value", step.interpolation))


def can_sample(step: Any) -> bool:
    return interpolation_of(step) in ("nearest", "bilinear") and has_plain_fill(step)


def _coverage(grid: Tensor, side: int) -> Tensor:
    """How much of a bilinear sample's weight falls on the image along one axis."""
    return grid.abs().mul_(-side / 2).add_((side + 1) / 2).clamp_(0, 1)


@dataclass(eq=False)
class Sampler:
    """Reads images between their pixels, and gives `fill` outside. Its user uploads that.

    With `fade`, a bilinear border blends into `fill`, or once more into zero, as torchvision's.
    """

    bilinear: bool
    fill: np.ndarray | None
    fade: bool

    @classmethod
    def of(cls, step: Any, builder: Builder) -> Self:
        fill = builder.fill(step, step.fill)
        return cls(interpolation_of(step) == "bilinear", fill, fade=step.fill is not None)

    def __call__(self, images: Tensor, places: Tensor, fill: Tensor | None) -> Tensor:
        """The images at `places` (N, 2, H, W), in pixels with x first. It overwrites those."""
        (height, width), x, y = images.shape[2:], places[:, 0], places[:, 1]
        if not self.bilinear:
            places.round_()
            y, x, inside = clamp_inside(y, x, height, width)
            return filled(gather(images, y, x), inside, fill)
        for axis, side in ((x, width), (y, height)):
            axis.mul_(2 / side).add_(1 / side - 1)
        warped = F.grid_sample(images.float(), places.permute(0, 2, 3, 1), align_corners=False)
        if self.fade:
            covered = _coverage(x, width).mul_(_coverage(y, height))[:, None]
            if fill is None:
                warped.mul_(covered)
            else:
                warped.sub_(fill).mul_(covered).add_(fill)
        return rounded_like(images, warped)


def affine_matrices(
    centre: np.ndarray, degrees: np.ndarray, shift: np.ndarray, zoom: Any, shear: np.ndarray
) -> np.ndarray:
    """(N, 2, 3): each takes an output pixel (x, y, 1) to its place in the input.

    `centre`, `shift` and `shear` (in degrees) are (N or 1, 2), with x first.
    """
    # Turn back and unzoom, then undo the shear in y and the one in x. Each row is (2, N).
    angle, (tan_x, tan_y) = np.radians(degrees), np.tan(np.radians(shear.T))
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    to_x, to_y = linear = np.array([[cos, sin], [-sin, cos]])
    to_y += tan_y * to_x
    to_x += tan_x * to_y
    constant = centre.T - (linear * (centre + shift).T).sum(1)
    return np.concatenate([linear, constant[:, None]], axis=1).transpose(2, 0, 1)


def _project_at(matrices: Tensor, y: Tensor, x: Tensor) -> Tensor:
    # For a column `y` and a row `x`, only the last sum has an image's size.
    per_x, per_y, constant = matrices[..., None, None].unbind(2)
    return (per_x * x[:, None]).add(per_y.mul(y[:, None]).add_(constant))


def project(matrices: Tensor, size: tuple[int, ...]) -> Tensor:
    """(N, rows, H, W): the matrices (N, rows, 3) times each pixel's (x, y, 1)."""
    return _project_at(matrices, *pixel_grid(size, matrices.device))


@dataclass
class RandomMatrices:
    """The ranges of `RandomAffine`, for images of `size` (H, W)."""

    size: tuple[int, ...]
    degrees: Sequence[float]
    center: Sequence[float] | None
    clockwise: bool = True
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Sequence[float] | None = None

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        """Uniform numbers for the angle, then for each of the other ranges that is set."""
        shapes: list[Any] = [count, *[(count, 2)] * (self.translate is not None)]
        shapes += [count] * ((self.scale is not None) + len(self.shear or ()) // 2)
        return tuple(map(rng.random, shapes))

    def matrices(self, angles: np.ndarray, *others: np.ndarray) -> np.ndarray:
        luck, sides = iter(others), np.array(self.size[::-1])
        degrees = between(angles, self.degrees) * (1 if self.clockwise else -1)
        shift, shear = np.zeros((1, 2)), np.zeros((len(angles) if self.shear else 1, 2))
        if self.translate is not None:
            shift = np.rint(between(next(luck), (-1, 1)) * self.translate * sides)
        zoom = 1 if self.scale is None else between(next(luck), self.scale)
        for axis, bounds in enumerate(np.reshape(self.shear or (), (-1, 2)).tolist()):
            shear[:, axis] = between(next(luck), bounds)
        centre = sides / 2 if self.center is None else np.array(self.center)
        return affine_matrices(centre[None] - 0.5, degrees, shift, zoom, shear)


@dataclass
class NearestWarp(IndexMap):
    ranges: RandomMatrices

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.ranges.draw(rng, count)

    def prepare(self, *drawn: np.ndarray) -> tuple[Any, ...]:
        return (self.ranges.matrices(*drawn),)

    def locate(self, y: Tensor, x: Tensor, matrices: Tensor) -> Places:
        places = _project_at(matrices, y, x).round_()
        return clamp_inside(places[:, 1], places[:, 0], *self.ranges.size)


@dataclass(eq=False)
class BilinearWarp(Kernel):
    ranges: RandomMatrices
    sampler: Sampler

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.ranges.draw(rng, count)

    def prepare(self, *drawn: np.ndarray) -> tuple[Any, ...]:
        return self.ranges.matrices(*drawn), self.sampler.fill

    def apply(self, images: Tensor, matrices: Tensor, fill: Tensor | None) -> Tensor:
        return self.sampler(images, project(matrices, self.ranges.size), fill)


def _covers_affine(step: Any) -> bool:
    return can_sample(step) and not getattr(step, "expand", False)


@adapts("RandomRotation", "RandomAffine", covers=_covers_affine)
def random_affine(step: Any, builder: Builder) -> None:
    size, sampler = builder.shape[1:], Sampler.of(step, builder)
    if name_of(step) == "RandomRotation":  # the two turn opposite ways in torchvision
        ranges = RandomMatrices(size, step.degrees, step.center, clockwise=False)
    else:
        others = step.translate, step.scale, step.shear
        ranges = RandomMatrices(size, step.degrees, step.center, True, *others)
    if sampler.bilinear:
        builder.append(BilinearWarp(ranges, sampler), name_of(step))
    else:
        append_map(builder, step, NearestWarp(ranges), fill=sampler.fill)
