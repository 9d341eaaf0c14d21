"""A compiled list of steps, and the state that kernels see while it is being built."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from torch import Tensor

from ..ops.affine import Affine
from .draws import Draws

Op = Callable[[Tensor, Draws], Tensor]
Backend = Literal["batched", "whole batch", "per image"]


@dataclass
class Stage:
    """One operation, and the steps that were fused into it."""

    op: Op
    names: list[str]
    backend: Backend = "batched"


def name_of(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


def to_bytes(values: Tensor) -> Tensor:
    """Floats in 0–255, rounded down. Through int32 the CPU converts them in vectors."""
    return values.int().byte()


def probe_images(count: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Noisy ramps that span the pixel range, for finding out what a step does."""
    noise = torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
    pixels = ((noise + torch.linspace(0, 1, shape[-1])) * 127.5).round()
    return pixels.to(dtype) if dtype == torch.uint8 else pixels / 255


def _probe_draws(images: Tensor, seed: int = 0) -> Draws:
    rows = torch.arange(len(images))
    return Draws([seed], (rows % 2).to(images.device), rows)


@dataclass
class CompiledTransforms:
    """The stages so far, and what the images are like after them.

    Between stages, uint8 means 0–255 and floats mean 0–1, or any value once they are whitened.

    Attributes:
        sample: Images that have passed all stages so far. They tell the shape, dtype and device.
        eight_bit: Whether values such as `fill` are in 8-bit units here, whatever the dtype is.
        whitened: Whether a step has taken the pixels out of 0–1.
    """

    sample: Tensor
    eight_bit: bool = True
    whitened: bool = False
    stages: list[Stage] = field(default_factory=list)

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        for stage in self.stages:
            images = stage.op(images, draws)
        return images

    def __str__(self) -> str:
        lines = [
            f"{stage.backend:<12}{' + '.join(stage.names)}"
            + (" (fused)" if stage.backend == "batched" and len(stage.names) > 1 else "")
            for stage in self.stages
        ]
        return "\n".join(lines) or "no steps"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sample.shape[1:])

    @property
    def device(self) -> torch.device:
        return self.sample.device

    def is_deterministic(self, like: Tensor) -> bool:
        """Whether two seeds give the same result, on images `like` these."""
        probe = probe_images(64, like.shape[1:], like.dtype).to(like.device)
        return torch.equal(*(self(probe, _probe_draws(probe, seed)) for seed in (0, 1)))

    def append(self, op: Op, *names: str, backend: Backend = "batched") -> None:
        """Add an operation. It merges with the last if that has a `fuse` that accepts it."""
        with torch.no_grad():
            self.sample = op(self.sample, _probe_draws(self.sample))
        last = self.stages[-1] if self.stages else None
        if last and hasattr(last.op, "fuse") and (fused := last.op.fuse(op)):
            self.stages[-1] = Stage(fused, [*last.names, *names])
        else:
            self.stages.append(Stage(op, list(names), backend))

    def branch(self) -> Self:
        """An empty chain that starts where this one ends."""
        branch = copy(self)
        branch.stages = []
        return branch

    def to_floats(self) -> None:
        """From here on, pixels and values such as `fill` are floats in 0–1."""
        if self.sample.dtype == torch.uint8:
            self.append(Affine.of(self.device, scale=1 / 255), "scale to 0–1")
        self.eight_bit = False

    def require_pixels(self, step: object) -> None:
        """Refuse a step that would clamp or round whitened values."""
        if self.whitened:
            raise ValueError(
                f"{name_of(step)} clamps to 0–1 or needs 8-bit pixels, which would destroy "
                "normalized or whitened images. Put it before that step, in `augment` with "
                "augment_first=True."
            )

    def fill(self, step: object, value: Any) -> Tensor | None:
        """A step's fill value as (C or 1, 1, 1), in the images' units and dtype. None for zero."""
        fill = torch.tensor(value or 0, dtype=torch.float64).view(-1, 1, 1)
        if len(fill) not in (1, self.shape[0]):
            raise ValueError(f"{name_of(step)} has fill {value}, for {self.shape[0]} channels.")
        top = 255 if self.eight_bit else 1
        outside = (fill < 0) | (fill > top) | (self.eight_bit & (fill > 0) & (fill < 1))
        if not self.whitened and outside.any():
            raise ValueError(
                f"{name_of(step)} has fill {value}, but pixels are 0–{top} at that point. Values "
                "are in 8-bit units until a conversion such as ToTensor, and in 0–1 after it."
            )
        if self.sample.dtype != torch.uint8:
            fill = fill / top
        elif not self.eight_bit:
            fill = (fill * 255).round()
        return fill.to(self.sample.dtype).to(self.device) if fill.any() else None
