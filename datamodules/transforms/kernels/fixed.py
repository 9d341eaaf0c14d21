"""Kernels that draw nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ...ops.affine import Affine, Product
from .contract import Kernel


@dataclass(eq=False)
class Function(Kernel):
    """Any function of a batch."""

    function: Callable[[Tensor], Tensor]
    blockwise: bool = True
    portable: bool = True
    keeps_scale: bool = True

    def apply(self, images: Tensor) -> Tensor:
        return self.function(images)


@dataclass(eq=False)
class LinearMap(Kernel):
    """A scaling or a whitening. It fuses with the next one where the two make one map."""

    map: Affine | Product
    keeps_scale: bool = False
    _on_host: Affine | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.map, Affine):
            self._on_host = replace(self.map, device=torch.device("cpu"))
        # A matrix is bound to its device, and each block would read all of it again.
        self.portable = self.blockwise = self._on_host is not None

    def apply(self, images: Tensor) -> Tensor:
        return self._on_host(images) if self._on_host and images.is_cpu else self.map(images)

    def fuse(self, after: Kernel) -> Kernel | None:
        if isinstance(after, LinearMap) and isinstance(self.map, Affine):
            fused = self.map.fuse(after.map)
            return LinearMap(fused, self.keeps_scale and after.keeps_scale) if fused else None
        return None
