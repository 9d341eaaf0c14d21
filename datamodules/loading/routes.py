"""A split's way from its stored images to batches, and the two things that travel along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ..transforms.compiled import CompiledTransforms
from ..transforms.kernels.contract import BatchGenerator, Drawn
from .placement import PlacedImages
from .splits import SplitRows


@dataclass
class BatchPlan:
    """All that decides a batch."""

    positions: np.ndarray  # in the split
    key: list[int]  # of its draws
    epoch: int = 0


@dataclass
class Batch:
    views: list[Tensor]  # each (N, C, H, W)
    labels: Tensor
    rows: Tensor  # of the source's split


def _host_stages(compiled: CompiledTransforms) -> int:
    """How many stages the host runs: up to the last that works image by image, if it can."""
    count = 0
    for number, stage in enumerate(compiled.stages, 1):
        if not stage.kernel.portable:
            break
        count = number if stage.backend == "per image" else count
    return count


@dataclass(eq=False)
class Route:
    """The images to draw a split's batches from, and for each view the steps still to run."""

    split: SplitRows
    images: PlacedImages
    image_rows: np.ndarray  # where each of the split's images lies among `images`
    views: list[CompiledTransforms]

    @cached_property
    def halves(self) -> list[tuple[CompiledTransforms, CompiledTransforms]]:
        """For each view, what runs on the host, and what then runs on the device."""
        return [view.split_at(_host_stages(view)) for view in self.views]

    def draw(self, plan: BatchPlan, view: int) -> Drawn:
        rng = BatchGenerator([*plan.key, view] if view else plan.key, plan.positions, plan.epoch)
        return self.views[view].draw(rng, len(plan.positions))
