"""`RandomApply` and `RandomChoice`: each image takes one of several branches."""

from typing import Any

import numpy as np
from torch import Tensor

from ..compiled import CompiledTransforms, name_of
from ..draws import Draws
from ..registry import flatten, kernel, kernel_for, walk
from .shares import by_share


def _all_have_kernels(step: Any) -> bool:
    return all(map(kernel_for, walk(step.transforms)))


def _append_branches(
    chain: CompiledTransforms, step: Any, options: list[Any], weights: list[float]
) -> None:
    branches = [chain.branch() for _ in options]
    for branch, option in zip(branches, options, strict=True):
        for inner in flatten(option):
            append = kernel_for(inner)
            assert append is not None
            append(inner, branch)
    if any(branch.eight_bit != chain.eight_bit for branch in branches):
        for branch in branches:
            branch.to_floats()
    if len({branch.shape for branch in branches}) > 1:
        raise UnequalSizes
    chances = np.array(weights) / sum(weights)

    def op(images: Tensor, draws: Draws) -> Tensor:
        ways, all_rows = draws.rng.choice(len(branches), len(images), p=chances), draws.rows

        def take(way: int, share: Tensor, rows: np.ndarray) -> Tensor:
            draws.rows = None if all_rows is None else all_rows[rows]
            return branches[way](share, draws)

        result = by_share(images, ways, take)
        draws.rows = all_rows
        return result

    chain.append(op, f"{name_of(step)}({', '.join(map(name_of, flatten(options)))})")
    chain.eight_bit = branches[0].eight_bit
    chain.whitened = any(branch.whitened for branch in branches)


class UnequalSizes(Exception):  # noqa: N818
    """The branches give images of different sizes, which only run one by one."""


@kernel("RandomApply", covers=_all_have_kernels)
def random_apply(step: Any, chain: CompiledTransforms) -> None:
    _append_branches(chain, step, [step.transforms, []], [step.p, 1 - step.p])


@kernel("RandomChoice", covers=_all_have_kernels)
def random_choice(step: Any, chain: CompiledTransforms) -> None:
    _append_branches(chain, step, list(step.transforms), step.p or [1] * len(step.transforms))
