"""Steps that send each image its own way: `RandomApply`, `RandomChoice` and `RandomOrder`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel, take
from .mixing import holds_mixer
from .registry import adapter_for, adapts, flatten, inner_steps

# The order that sorts the images by group, the way back, and each group's number, size and
# parameters. Groups without images are left out.
Groups = tuple[Any, Any, tuple[tuple[int, int, tuple[Any, ...]], ...]]


class UnequalSizes(Exception):  # noqa: N818
    """The images' size or kind depends on the draw, so they only run one by one."""


def sorting(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts `keys`, and the one that undoes it."""
    order = keys.argsort(kind="stable")
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return order, back


def sort_into_groups(
    picked: np.ndarray, parameters: Callable[[int, np.ndarray], tuple[Any, ...]]
) -> Groups:
    """On the host. `parameters` takes a group's number and the rows of its images."""
    order, back = sorting(picked)
    groups, start = [], 0
    for number, size in enumerate(np.bincount(picked).tolist()):
        if size:
            groups.append((number, size, parameters(number, order[start : start + size])))
            start += size
    return order, back, tuple(groups)


def apply_to_groups(
    images: Tensor, groups: Groups, functions: Sequence[Callable[..., Tensor]]
) -> Tensor:
    """On the device. Each group passes the function with its number."""
    order, back, used = groups
    parts = images.index_select(0, order).split([size for _, size, _ in used])
    results = [functions[n](part, *own) for (n, _, own), part in zip(used, parts, strict=True)]
    # Selecting whole images copies them in blocks, where assigning goes value by value.
    return torch.cat(results).index_select(0, back)


def _apply_in_turn(kernels: list[Kernel], images: Tensor, *parameters: Any) -> Tensor:
    for kernel, own in zip(kernels, parameters, strict=True):
        images = kernel.apply(images, *own)
    return images


@dataclass(eq=False)
class Branching(Kernel):
    """In each round, each image passes one of the `branches`. A subclass says which."""

    branches: list[list[Kernel]]

    def __post_init__(self) -> None:
        kernels = [kernel for branch in self.branches for kernel in branch]
        self.portable = all(kernel.portable for kernel in kernels)
        self.keeps_scale = all(kernel.keeps_scale for kernel in kernels)

    def draw_luck(self, rng: np.random.Generator, count: int) -> np.ndarray:
        raise NotImplementedError

    def pick(self, luck: np.ndarray) -> np.ndarray:
        """(N, rounds): the branches' numbers."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        luck = self.draw_luck(rng, count)
        return luck, *(tuple(k.draw(rng, count) for k in branch) for branch in self.branches)

    def prepare(self, luck: np.ndarray, *drawn: Drawn) -> tuple[Groups, ...]:
        def parameters(number: int, rows: np.ndarray) -> tuple[Any, ...]:
            pairs = zip(self.branches[number], take(drawn[number], rows), strict=True)
            return tuple(kernel.prepare(*own) for kernel, own in pairs)

        return tuple(sort_into_groups(picked, parameters) for picked in self.pick(luck).T)

    def apply(self, images: Tensor, *rounds: Groups) -> Tensor:
        functions = [partial(_apply_in_turn, branch) for branch in self.branches]
        for groups in rounds:
            images = apply_to_groups(images, groups, functions)
        return images


@dataclass(eq=False)
class Choice(Branching):
    """Each image passes one branch, which it picks with the given `chances`."""

    chances: Sequence[float]

    def draw_luck(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.random((count, 1))

    def pick(self, luck: np.ndarray) -> np.ndarray:
        bounds = np.cumsum(self.chances)[:-1] / sum(self.chances)
        return np.asarray(bounds.searchsorted(luck, side="right"))


class Shuffle(Branching):
    """Each image passes every branch, in its own order."""

    def draw_luck(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.random((count, len(self.branches)))

    def pick(self, luck: np.ndarray) -> np.ndarray:
        return luck.argsort(1)


def append_sometimes(builder: Builder, step: Any, kernel: Kernel) -> None:
    """Add a kernel that each image passes with the step's chance `p`."""
    sometimes = Choice([[kernel], []], [step.p, 1 - step.p])
    builder.append(kernel if step.p >= 1 else sometimes, name_of(step))


def _all_have_kernels(step: Any) -> bool:
    return all(map(adapter_for, inner_steps(step))) and not holds_mixer(step)


def _build_branches(builder: Builder, options: list[Any]) -> list[Builder]:
    branches = [builder.branch() for _ in options]
    for branch, option in zip(branches, options, strict=True):
        for inner in flatten(option):
            adapter = adapter_for(inner)
            assert adapter is not None
            adapter(inner, branch)
    return branches


def _kernels(branches: list[Builder]) -> list[list[Kernel]]:
    return [[stage.kernel for stage in branch.stages] for branch in branches]


def _name(step: Any) -> str:
    return f"{name_of(step)}({', '.join(map(name_of, inner_steps(step)))})"


def _append_choice(builder: Builder, step: Any, options: list[Any], chances: list[float]) -> None:
    branches = _build_branches(builder, options)
    if len({(branch.eight_bit, branch.sample.dtype) for branch in branches}) > 1:
        for branch in branches:
            branch.to_floats()
    if len({branch.shape for branch in branches}) > 1:
        raise UnequalSizes
    builder.append(Choice(_kernels(branches), chances), _name(step))
    builder.eight_bit = branches[0].eight_bit
    builder.whitened = any(branch.whitened for branch in branches)


@adapts("RandomApply", covers=_all_have_kernels)
def random_apply(step: Any, builder: Builder) -> None:
    _append_choice(builder, step, [step.transforms, []], [step.p, 1 - step.p])


@adapts("RandomChoice", covers=_all_have_kernels)
def random_choice(step: Any, builder: Builder) -> None:
    _append_choice(builder, step, list(step.transforms), step.p or [1] * len(step.transforms))


@adapts("RandomOrder", covers=_all_have_kernels)
def random_order(step: Any, builder: Builder) -> None:
    branches = _build_branches(builder, list(step.transforms))
    kinds = {(b.shape, b.sample.dtype, b.eight_bit, b.whitened) for b in (builder, *branches)}
    if len(kinds) > 1:
        raise UnequalSizes
    builder.append(Shuffle(_kernels(branches)), _name(step))
