"""`RandomApply` and `RandomChoice`, which send each image through one of several lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel, take
from .mixing import holds_mixer
from .registry import adapter_for, adapts, flatten, inner_steps


class UnequalSizes(Exception):  # noqa: N818
    """The branches give images of different sizes, which only run one by one."""


@dataclass(eq=False)
class Choice(Kernel):
    """Each image passes one of the `branches`, which it picks with the given `chances`."""

    branches: list[list[Kernel]]
    chances: Sequence[float]

    def __post_init__(self) -> None:
        kernels = [kernel for branch in self.branches for kernel in branch]
        self.portable = all(kernel.portable for kernel in kernels)
        self.keeps_scale = all(kernel.keeps_scale for kernel in kernels)
        self._bounds = np.cumsum(self.chances)[:-1] / sum(self.chances)

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        picked = self._bounds.searchsorted(rng.random(count), side="right")
        return picked, *(tuple(k.draw(rng, count) for k in branch) for branch in self.branches)

    def prepare(self, picked: np.ndarray, *drawn: Drawn) -> tuple[Any, ...]:
        """The way back from the branches' order, then each used branch's rows and parameters."""
        groups = []
        for number, branch in enumerate(self.branches):
            if len(rows := np.flatnonzero(picked == number)):
                pairs = zip(branch, take(drawn[number], rows), strict=True)
                groups.append((number, rows, tuple(k.prepare(*own) for k, own in pairs)))
        back = np.empty_like(picked)
        back[np.concatenate([rows for _, rows, _ in groups])] = np.arange(len(picked))
        return back, *groups

    def apply(self, images: Tensor, back: Tensor, *groups: Any) -> Tensor:
        results = []
        for number, rows, parameters in groups:
            group = images.index_select(0, rows)
            for kernel, own in zip(self.branches[number], parameters, strict=True):
                group = kernel.apply(group, *own)
            results.append(group)
        # Selecting whole images copies them in blocks, where assigning goes value by value.
        return torch.cat(results).index_select(0, back)


def _all_have_kernels(step: Any) -> bool:
    return all(map(adapter_for, inner_steps(step))) and not holds_mixer(step)


def _append_choice(builder: Builder, step: Any, options: list[Any], chances: list[float]) -> None:
    branches = [builder.branch() for _ in options]
    for branch, option in zip(branches, options, strict=True):
        for inner in flatten(option):
            adapter = adapter_for(inner)
            assert adapter is not None
            adapter(inner, branch)
    if len({(branch.eight_bit, branch.sample.dtype) for branch in branches}) > 1:
        for branch in branches:
            branch.to_floats()
    if len({branch.shape for branch in branches}) > 1:
        raise UnequalSizes
    choice = Choice([[stage.kernel for stage in branch.stages] for branch in branches], chances)
    builder.append(choice, f"{name_of(step)}({', '.join(map(name_of, flatten(options)))})")
    builder.eight_bit = branches[0].eight_bit
    builder.whitened = any(branch.whitened for branch in branches)


@adapts("RandomApply", covers=_all_have_kernels)
def random_apply(step: Any, builder: Builder) -> None:
    _append_choice(builder, step, [step.transforms, []], [step.p, 1 - step.p])


@adapts("RandomChoice", covers=_all_have_kernels)
def random_choice(step: Any, builder: Builder) -> None:
    _append_choice(builder, step, list(step.transforms), step.p or [1] * len(step.transforms))
