"""The operations that policies choose from. Those of one kind run together, at any magnitude."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import tones
from .color import blend_, blend_weights
from .containers import Groups, apply_to_groups, sort_into_groups
from .filters import sharpen
from .pixels import to_bytes
from .warps import Sampler, affine_matrices, project

Operation = tuple[str, float]  # torchvision's name and magnitude
IDENTITY = "Identity", 0.0

_WARPS = "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"
_BLENDS = "Brightness", "Contrast", "Color"  # in the order of `blend_weights`


@dataclass
class _Kind:
    names: Sequence[str]
    function: Callable[..., Tensor]  # of the images, their rows of `settings`, and `constants`
    settings: np.ndarray | None = None  # with a row for each entry of the table
    constants: tuple[Any, ...] = ()


def _matrices(names: np.ndarray, magnitudes: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """(entries, 2, 3). A shear keeps the top left corner in place, and a rotation the centre."""
    amounts = np.stack([magnitudes * (names == name) for name in _WARPS], axis=1)
    shear, shift = np.degrees(np.arctan(amounts[:, :2])), np.trunc(amounts[:, 2:4])
    centres = np.outer(names == "Rotate", size[::-1]) / 2 - 0.5
    return affine_matrices(centres, -amounts[:, 4], shift, 1, shear)


def _blend(images: Tensor, weights: Tensor) -> Tensor:
    as_bytes = not images.is_floating_point()
    values = blend_(images.to(torch.float32, copy=True), weights, as_bytes=as_bytes)
    return to_bytes(values) if as_bytes else values


class OperationTable:
    """Operations for images of `shape` (C, H, W). `prepare` and `apply` are those of a `Kernel`."""

    def __init__(
        self,
        operations: Sequence[Operation],
        shape: tuple[int, ...],
        sampler: Sampler,
        *,
        as_bytes: bool,
    ) -> None:
        names, magnitudes = map(np.array, zip(*operations, strict=True))
        if shape[0] == 1:
            names = np.where(names == "Color", "Identity", names)
        each_image = magnitudes.reshape(-1, 1, 1, 1)
        blends = (names[:, None] == _BLENDS).argmax(1)

        def warp(images: Tensor, matrices: Tensor, fill: Tensor | None) -> Tensor:
            return sampler(images, project(matrices, shape[1:]), fill)

        self._kinds = [
            _Kind(["Identity"], lambda images: images),
            _Kind(_WARPS, warp, _matrices(names, magnitudes, shape[1:]), (sampler.fill,)),
            _Kind(_BLENDS, _blend, blend_weights(blends, 1 + magnitudes)),
            _Kind(["Sharpness"], sharpen, 1 + each_image),
            _Kind(["Posterize"], tones.posterize, each_image),
            _Kind(["Solarize"], tones.solarize, each_image * (255 if as_bytes else 1)),
            _Kind(["AutoContrast"], tones.autocontrast),
            _Kind(["Equalize"], tones.equalize),
            _Kind(["Invert"], tones.invert),
        ]
        numbers = {name: n for n, kind in enumerate(self._kinds) for name in kind.names}
        self._kind_of_entry = np.array([numbers[name] for name in names], np.uint8)

    def __len__(self) -> int:
        return len(self._kind_of_entry)

    def prepare(self, entries: np.ndarray) -> tuple[Groups, ...]:
        """`entries` (N, rounds) are places in the table."""
        return tuple(map(self._prepare_round, entries.T))

    def _prepare_round(self, entries: np.ndarray) -> Groups:
        def parameters(number: int, rows: np.ndarray) -> tuple[Any, ...]:
            kind = self._kinds[number]
            return () if kind.settings is None else (kind.settings[entries[rows]], *kind.constants)

        return sort_into_groups(self._kind_of_entry[entries], parameters)

    def apply(self, images: Tensor, *rounds: Groups) -> Tensor:
        functions = [kind.function for kind in self._kinds]
        for groups in rounds:
            images = apply_to_groups(images, groups, functions)
        return images
