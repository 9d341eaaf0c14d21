"""What an adapter sees while a list is compiled: the images so far, and where its kernel goes."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from ...ops.affine import Affine
from ...ops.devices import upload
from .contract import BatchGenerator, Kernel
from .fixed import LinearMap

Backend = Literal["batched", "whole batch", "per image"]


def name_of(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


@dataclass
class Stage:
    """One kernel, the steps that were fused into it, and the images that it gives."""

    kernel: Kernel
    names: list[str]
    backend: Backend
    shape: tuple[int, ...]
    dtype: torch.dtype


@dataclass
class Builder:
    """The stages so far, and what the images are like after them.

    Attributes:
        sample: Images that have passed all stages so far. They tell the shape, dtype and device.
        whitened: Whether a step has taken the pixels out of 0–1.
        num_classes: Of the data, where it is known.
        training: If false, modules among the steps run in evaluation mode.
        eight_bit: Whether values such as `fill` are in 8-bit units here, whatever the dtype is.
    """

    sample: Tensor
    whitened: bool = False
    num_classes: int | None = None
    training: bool = True
    eight_bit: bool = True
    stages: list[Stage] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sample.shape[1:])

    @property
    def device(self) -> torch.device:
        return self.sample.device

    @torch.no_grad()
    def append(self, kernel: Kernel, *names: str, backend: Backend = "batched") -> None:
        """Add a kernel, fused with the last one if that can take it."""
        positions = np.arange(len(self.sample))
        drawn = kernel.draw(BatchGenerator([0], positions), len(positions))
        # Soft labels suit our kernels whatever the classes are, and hard ones suit torchvision.
        zeros = np.zeros((len(positions), 1)) if backend == "batched" else positions * 0
        labels, parameters = upload((zeros, kernel.prepare(*drawn)), self.device)
        self.sample, _ = kernel.apply_with_labels(self.sample, labels, *parameters)
        if self.stages and (fused := self.stages[-1].kernel.fuse(kernel)):
            kernel, names = fused, (*self.stages.pop().names, *names)
        self.stages.append(Stage(kernel, list(names), backend, self.shape, self.sample.dtype))

    def branch(self) -> Self:
        """A builder with no stages, which starts where this one ends."""
        return replace(self, stages=[])

    def to_floats(self) -> None:
        """From here on, pixels and values such as `fill` are floats in 0–1."""
        if self.sample.dtype == torch.uint8:
            scale = Affine.of(self.device, scale=1 / 255)
            self.append(LinearMap(scale, keeps_scale=True), "scale to 0–1")
        self.eight_bit = False

    def require_pixels(self, step: object) -> None:
        """Refuse a step that would clamp or round whitened values."""
        if self.whitened:
            raise ValueError(
                f"{name_of(step)} clamps to 0–1 or needs 8-bit pixels, which would destroy "
                "normalized or whitened images. Put it before that step, in `augment` with "
                "augment_first=True."
            )

    def require_color_or_grey(self, step: object) -> None:
        if self.shape[0] not in (1, 3):
            raise ValueError(f"{name_of(step)} needs 1 or 3 channels, got {self.shape[0]}.")

    def fill(self, step: object, value: Any) -> np.ndarray | None:
        """A step's fill value as (C or 1, 1, 1), in the images' units and dtype. None for zero."""
        fill = np.array(value or 0, dtype=np.float64).reshape(-1, 1, 1)
        if len(fill) not in (1, self.shape[0]):
            raise ValueError(f"{name_of(step)} has fill {value}, for {self.shape[0]} channels.")
        top = 255 if self.eight_bit else 1
        outside = (fill < 0) | (fill > top) | (self.eight_bit & (fill > 0) & (fill < 1))
        if not self.whitened and outside.any():
            raise ValueError(
                f"{name_of(step)} has fill {value}, but pixels are 0–{top} at that point. Values "
                "are in 8-bit units until a conversion such as ToTensor, and in 0–1 after it."
            )
        if not fill.any():
            return None
        if self.sample.dtype != torch.uint8:
            return (fill / top).astype(np.float32)
        return (fill if self.eight_bit else np.rint(fill * 255)).astype(np.uint8)
