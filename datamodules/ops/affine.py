"""The affine operations that scaling, `Normalize` and whitening compile to, and how they fuse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from .blocks import in_blocks
from .matmul import full_precision, making_constants


@dataclass(eq=False)
class Affine:
    """(x − centre) · scale. Both are float64 on the CPU, and broadcast against (C, H, W)."""

    centre: Tensor
    scale: Tensor
    device: torch.device
    dtype: torch.dtype = torch.float32

    @classmethod
    def of(
        cls,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        centre: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
    ) -> Self:
        exact = [torch.as_tensor(v, dtype=torch.float64, device="cpu") for v in (centre, scale)]
        return cls(exact[0], exact[1], device, dtype)

    @cached_property
    def _constants(self) -> tuple[Tensor | None, Tensor | None]:
        """The operands on the device; None stands for one that would change nothing."""
        with making_constants():
            return (
                self.centre.to(self.device, self.dtype) if self.centre.any() else None,
                self.scale.to(self.device, self.dtype) if (self.scale != 1).any() else None,
            )

    def __call__(self, images: Tensor) -> Tensor:
        centre, scale = self._constants
        images = images.to(self.dtype, copy=True)
        if centre is not None:
            images.sub_(centre)
        return images if scale is None else images.mul_(scale)

    def fuse(self, after: object) -> "Affine | Product | None":
        if isinstance(after, Affine):
            centre = self.centre + after.centre / self.scale
            return replace(after, centre=centre, scale=self.scale * after.scale)
        if isinstance(after, Product):
            return replace(after, before=self.fuse(after.before))  # type: ignore[arg-type]
        return None


@dataclass(eq=False)
class Product:
    """An `Affine` that centres the images, then a linear map of them at full precision.

    Centring first, not through a bias, avoids a cancellation that the map would amplify.
    """

    before: Affine
    multiply: Callable[[Tensor], Tensor]
    dtype: torch.dtype = torch.float32
    blockwise: bool = False  # not for a large matrix, which each block would read again

    def __call__(self, images: Tensor) -> Tensor:
        with full_precision(images.device):
            return in_blocks(self._apply, images) if self.blockwise else self._apply(images)

    def _apply(self, images: Tensor, rows: object = None) -> Tensor:
        return self.multiply(self.before(images)).to(self.dtype)


@dataclass(eq=False)
class InverseProduct:
    """The way back from a `Product`: a linear map, then the mean added again."""

    multiply: Callable[[Tensor], Tensor]
    mean: Tensor  # in the dtype of the product
    dtype: torch.dtype

    def __call__(self, images: Tensor) -> Tensor:
        with full_precision(images.device):
            return (self.multiply(images.to(self.mean.dtype)) + self.mean).to(self.dtype)


@dataclass(eq=False)
class Flattened:
    """Applies a map of rows to whole images, flattened in (C, H, W) order."""

    multiply: Callable[[Tensor], Tensor]
    shape: tuple[int, ...]

    def __call__(self, images: Tensor) -> Tensor:
        return self.multiply(images.flatten(1)).unflatten(1, self.shape)  # type: ignore[no-any-return]
