"""A compiled list of steps: it draws for each batch, then applies the draws of many at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import prod
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..ops.affine import Affine, Product
from ..ops.blocks import in_blocks
from ..ops.devices import upload
from .kernels.builder import Stage
from .kernels.contract import BatchGenerator, Drawn, take
from .kernels.fixed import LinearMap
from .kernels.pixels import probe_images


@dataclass(frozen=True)
class ImageKind:
    """What images are like, whatever they show."""

    shape: tuple[int, ...]  # (C, H, W)
    dtype: torch.dtype
    device: torch.device
    whitened: bool = False  # their values are no longer pixels

    def probe(self, count: int) -> Tensor:
        return probe_images(count, self.shape, self.dtype).to(self.device)


@dataclass
class CompiledTransforms:
    """The stages that take images of the kind `takes`. `whitened` tells of their result."""

    takes: ImageKind
    stages: list[Stage]
    whitened: bool

    @property
    def gives(self) -> ImageKind:
        last = self.stages[-1] if self.stages else self.takes
        return ImageKind(last.shape, last.dtype, self.takes.device, self.whitened)

    @property
    def most_values(self) -> int:
        """The size of one image where it is largest."""
        return max(map(prod, [self.takes.shape, *(stage.shape for stage in self.stages)]))

    @property
    def keeps_scale(self) -> bool:
        return all(stage.kernel.keeps_scale for stage in self.stages)

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return tuple(stage.kernel.draw(rng, count) for stage in self.stages)

    def apply(self, images: Tensor, labels: Any, drawn: Drawn) -> tuple[Tensor, Any]:
        """`drawn` is one batch's draws, or those of several, joined. `labels` may be None."""
        pairs, on_cpu = zip(self.stages, drawn, strict=True), images.is_cpu
        for blockwise, group in groupby(pairs, lambda p: on_cpu and p[0].kernel.blockwise):
            stages, own = zip(*group, strict=True)
            if blockwise:
                largest = max(prod(stage.shape) for stage in stages)
                images = in_blocks(partial(_run_block, stages, own), images, largest)
            else:
                images, labels = _run(stages, own, images, labels)
        return images, labels

    def __call__(self, images: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """One batch, whose labels don't matter. Without `rng` the draws are always the same."""
        count = images.shape[0]
        rng = rng or BatchGenerator([0])
        return self.apply(images, None, self.draw(rng, count))[0]

    def on_probes(self, probes: Tensor, seed: int = 0) -> Tensor:
        """For finding out what the steps do: any step can run here, MixUp too."""
        positions = np.arange(len(probes))
        labels = torch.zeros(len(probes), dtype=torch.int64, device=probes.device)
        drawn = self.draw(BatchGenerator([seed], positions), len(probes))
        return self.apply(probes, labels, drawn)[0]

    def is_deterministic(self) -> bool:
        probes = self.takes.probe(64)
        return torch.equal(*(self.on_probes(probes, seed).nan_to_num() for seed in (0, 1)))

    def split_at(self, count: int) -> tuple[Self, Self]:
        """The first `count` stages, and the others."""
        first = replace(self, stages=self.stages[:count])
        return first, replace(self, takes=first.gives, stages=self.stages[count:])

    def split_linear_end(self) -> tuple[Self, Affine | Product | None]:
        """The stages before a last linear one, and its map. All and None, if there is none."""
        if self.stages and isinstance(last := self.stages[-1].kernel, LinearMap):
            return self.split_at(len(self.stages) - 1)[0], last.map
        return self, None

    def names(self, *backends: str) -> list[str]:
        """Those of the steps with one of these backends, or of all."""
        stages = (stage for stage in self.stages if not backends or stage.backend in backends)
        return [name for stage in stages for name in stage.names]

    def __str__(self) -> str:
        lines = [
            f"{stage.backend:<12}{' + '.join(stage.names)}"
            + (" (fused)" if stage.backend == "batched" and len(stage.names) > 1 else "")
            for stage in self.stages
        ]
        return "\n".join(lines) or "no steps"


def _run(stages: Sequence[Stage], drawn: Drawn, images: Tensor, labels: Any) -> tuple[Tensor, Any]:
    pairs = zip(stages, drawn, strict=True)
    parameters = upload(tuple(stage.kernel.prepare(*own) for stage, own in pairs), images.device)
    return _apply(stages, parameters, images, labels)


def _apply(
    stages: Sequence[Stage], parameters: Any, images: Tensor, labels: Any
) -> tuple[Tensor, Any]:
    for stage, own in zip(stages, parameters, strict=True):
        images, labels = stage.kernel.apply_with_labels(images, labels, *own)
    return images, labels


def _run_block(stages: Sequence[Stage], drawn: Drawn, images: Tensor, rows: slice) -> Tensor:
    return _run(stages, take(drawn, rows), images, None)[0]
