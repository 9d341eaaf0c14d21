"""Rotations and affine maps: index maps for nearest neighbours, `grid_sample` for bilinear."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.blocks import in_blocks
from ..compiled import CompiledTransforms, name_of, to_bytes
from ..draws import Draws, send
from ..registry import kernel
from .gather import Lookup, append_map, clamp_inside, has_plain_fill


def interpolation_of(step: Any) -> object:
    return getattr(step.interpolation, "value", step.interpolation)


def _covers(step: Any) -> bool:
    known = interpolation_of(step) in ("nearest", "bilinear")
    return known and has_plain_fill(step) and not getattr(step, "expand", False)


def _draw_matrices(step: Any, size: tuple[int, ...], draws: Draws, count: int) -> np.ndarray:
    """(count, 2, 3): each takes an output pixel (x, y, 1) to its place in the input."""
    rng, extent = draws.rng, np.array(size[::-1])
    angle = np.radians(draws.uniform(step.degrees, count))
    shift, zoom, shear = np.zeros((count, 2)), np.ones(count), np.zeros((2, count))
    if name_of(step) == "RandomRotation":  # the two turn opposite ways in torchvision
        angle = -angle
    else:
        if step.translate is not None:
            shift = np.rint(rng.uniform(-1, 1, (count, 2)) * step.translate * extent)
        if step.scale is not None:
            zoom = draws.uniform(step.scale, count)
        for axis, bounds in enumerate(np.reshape(step.shear or [], (-1, 2))):
            shear[axis] = np.radians(draws.uniform(bounds, count))

    # Turn back and unzoom, then undo the shear in y and the one in x. Each row is (2, count).
    cos, sin, (tan_x, tan_y) = np.cos(angle), np.sin(angle), np.tan(shear)
    to_x, to_y = np.array([[cos, sin], [-sin, cos]]) / zoom
    to_y += tan_y * to_x
    to_x += tan_x * to_y
    linear = np.array([to_x, to_y])
    centre = (extent / 2 if step.center is None else np.array(step.center))[:, None] - 0.5
    constant = centre - (linear * (centre + shift.T)).sum(1)
    return np.concatenate([linear, constant[:, None]], axis=1).transpose(2, 0, 1)


def _apply(row: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """One row (N, 3) of the matrices. While y and x are thin, only the last sum is full size."""
    per_x, per_y, constant = row.T[..., None, None]
    return torch.addcmul(constant, per_x, x).add(per_y * y)


@kernel("RandomRotation", "RandomAffine", covers=_covers)
def warp(step: Any, chain: CompiledTransforms) -> None:
    height, width = size = chain.shape[1:]
    fill = chain.fill(step, step.fill)

    def draw_nearest(draws: Draws, count: int) -> Lookup:
        to_x, to_y = send(_draw_matrices(step, size, draws, count), chain.device).unbind(1)
        return lambda y, x, rows: clamp_inside(
            _apply(to_y[rows], y, x).round_(), _apply(to_x[rows], y, x).round_(), height, width
        )

    all_y = torch.arange(height, device=chain.device).float().view(1, -1, 1)
    all_x = torch.arange(width, device=chain.device).float().view(1, 1, -1)
    mode = "nearest" if interpolation_of(step) == "nearest" else "bilinear"

    def coverage(grid: Tensor, side: int) -> Tensor:
        """How much of a bilinear sample's weight falls on the image along one axis."""
        return grid.mul(side / 2).abs_().neg_().add_((side + 1) / 2).clamp_(0, 1)

    def resample(images: Tensor, draws: Draws) -> Tensor:
        matrices = _draw_matrices(step, size, draws, len(images))
        matrices[..., 2] += [(1 - width) / 2, (1 - height) / 2]
        # As x + iy, one sum writes the grid with its two coordinates interleaved.
        to_grid = matrices[:, 0] * (2 / width) + matrices[:, 1] * (2j / height)
        return in_blocks(partial(sample, send(to_grid, chain.device, torch.complex64)), images)

    def sample(to_grid: Tensor, images: Tensor, rows: slice) -> Tensor:
        grid = torch.view_as_real(_apply(to_grid[rows], all_y, all_x))
        values = images.float()
        if mode == "nearest" and fill is not None:
            values = values - fill
        warped = F.grid_sample(values, grid, mode, align_corners=False)
        if mode == "bilinear" and step.fill is not None:
            # torchvision fades the border into the fill, also into a fill of 0.
            covered = coverage(grid[..., 0], width).mul_(coverage(grid[..., 1], height))[:, None]
            warped = (warped if fill is None else warped.sub_(fill)).mul_(covered)
        warped = warped if fill is None else warped.add_(fill)
        if images.is_floating_point():
            return warped
        return to_bytes(warped if mode == "nearest" else warped.round_())

    if mode == "nearest":
        append_map(chain, step, draw_nearest, fill=fill, alone=resample)
    else:
        chain.append(resample, name_of(step))
