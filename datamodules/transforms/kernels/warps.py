"""Rotations and affine maps: index maps for nearest neighbours, `grid_sample` for bilinear."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel, between
from .index_maps import IndexMap, Places, append_map, clamp_inside, has_plain_fill, pixel_grid
from .pixels import to_bytes
from .registry import adapts


def affine_matrices(
    centre: np.ndarray, degrees: np.ndarray, shift: np.ndarray, zoom: np.ndarray, shear: np.ndarray
) -> np.ndarray:
    """(N, 2, 3): each takes an output pixel (x, y, 1) to its place in the input.

    `centre` is (2,), and `shift` and `shear` (in degrees) are (N, 2), all with x first.
    """
    # Turn back and unzoom, then undo the shear in y and the one in x. Each row is (2, N).
    angle, (tan_x, tan_y) = np.radians(degrees), np.tan(np.radians(shear.T))
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    to_x, to_y = linear = np.array([[cos, sin], [-sin, cos]])
    to_y += tan_y * to_x
    to_x += tan_x * to_y
    constant = centre[:, None] - (linear * (centre[:, None] + shift.T)).sum(1)
    return np.concatenate([linear, constant[:, None]], axis=1).transpose(2, 0, 1)


def project(row: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """One row (N, 3) of the matrices, at each pixel.

    For a column `y` and a row `x`, only the last sum has an image's size.
    """
    per_x, per_y, constant = row.T[..., None, None]
    return torch.addcmul(constant, per_x, x).add(per_y * y)


def _coverage(grid: Tensor, side: int) -> Tensor:
    """How much of a bilinear sample's weight falls on the image along one axis."""
    return grid.mul(side / 2).abs_().neg_().add_((side + 1) / 2).clamp_(0, 1)


def sample_bilinear(images: Tensor, grid: Tensor, fill: Tensor | None, *, fade: bool) -> Tensor:
    """The images at `grid` (N, H, W, 2), which is in `grid_sample`'s units.

    With `fade`, the border blends into `fill`, or once more into zero, as torchvision's does.
    """
    warped = F.grid_sample(images.float(), grid, "bilinear", align_corners=False)
    if fade:
        height, width = images.shape[2:]
        covered = _coverage(grid[..., 0], width).mul_(_coverage(grid[..., 1], height))[:, None]
        warped = (
            warped.mul_(covered) if fill is None else warped.sub_(fill).mul_(covered).add_(fill)
        )
    return warped if images.is_floating_point() else to_bytes(warped.round_())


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
        degrees = between(rng, self.degrees, count)
        shift, zoom, shear = np.zeros((count, 2)), np.ones(count), np.zeros((count, 2))
        if self.translate is not None:
            shift = np.rint(rng.uniform(-1, 1, (count, 2)) * self.translate * self.size[::-1])
        if self.scale is not None:
            zoom = between(rng, self.scale, count)
        for start in range(0, len(self.shear or ()), 2):
            shear[:, start // 2] = between(rng, (self.shear or ())[start : start + 2], count)
        return degrees if self.clockwise else -degrees, shift, zoom, shear

    def matrices(self, *drawn: np.ndarray) -> np.ndarray:
        centre = np.array(self.size[::-1]) / 2 if self.center is None else np.array(self.center)
        return affine_matrices(centre - 0.5, *drawn)


@dataclass
class NearestWarp(IndexMap):
    ranges: RandomMatrices

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.ranges.draw(rng, count)

    def prepare(self, *drawn: np.ndarray) -> tuple[Any, ...]:
        return (self.ranges.matrices(*drawn),)

    def locate(self, y: Tensor, x: Tensor, matrices: Tensor) -> Places:
        to_x, to_y = matrices.unbind(1)
        y, x = project(to_y, y, x).round_(), project(to_x, y, x).round_()
        return clamp_inside(y, x, *self.ranges.size)


@dataclass(eq=False)
class BilinearWarp(Kernel):
    ranges: RandomMatrices
    fill: np.ndarray | None
    fade: bool

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return self.ranges.draw(rng, count)

    def prepare(self, *drawn: np.ndarray) -> tuple[Any, ...]:
        matrices, (height, width) = self.ranges.matrices(*drawn), self.ranges.size
        matrices[..., 2] += [(1 - width) / 2, (1 - height) / 2]
        # As x + iy, one sum writes the grid with its two coordinates interleaved.
        to_grid = matrices[:, 0] * (2 / width) + matrices[:, 1] * (2j / height)
        return to_grid.astype(np.complex64), self.fill

    def apply(self, images: Tensor, to_grid: Tensor, fill: Tensor | None) -> Tensor:
        grid = torch.view_as_real(project(to_grid, *pixel_grid(self.ranges.size, images.device)))
        return sample_bilinear(images, grid, fill, fade=self.fade)


def interpolation_of(step: Any) -> object:
    return getattr(step.interpolation, "value", step.interpolation)


def _covers(step: Any) -> bool:
    known = interpolation_of(step) in ("nearest", "bilinear")
    return known and has_plain_fill(step) and not getattr(step, "expand", False)


@adapts("RandomRotation", "RandomAffine", covers=_covers)
def random_affine(step: Any, builder: Builder) -> None:
    size, fill = builder.shape[1:], builder.fill(step, step.fill)
    if name_of(step) == "RandomRotation":  # the two turn opposite ways in torchvision
        ranges = RandomMatrices(size, step.degrees, step.center, clockwise=False)
    else:
        others = step.translate, step.scale, step.shear
        ranges = RandomMatrices(size, step.degrees, step.center, True, *others)
    if interpolation_of(step) == "nearest":
        append_map(builder, step, NearestWarp(ranges), fill=fill)
    else:
        builder.append(BilinearWarp(ranges, fill, fade=step.fill is not None), name_of(step))
