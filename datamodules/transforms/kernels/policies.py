"""RandAugment and its relatives: in each round, each image passes one operation from a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from .builder import Builder, name_of
from .contract import Drawn, Kernel
from .operations import IDENTITY, Operation, OperationTable
from .pixels import to_bytes
from .registry import adapts
from .warps import Sampler, can_sample


@dataclass(eq=False)
class Rounds(Kernel):
    """Each round picks any of the table's operations, all equally likely."""

    table: OperationTable
    rounds: int

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (rng.random((count, self.rounds)),)

    def prepare(self, luck: np.ndarray) -> tuple[Any, ...]:
        return self.table.prepare((luck * len(self.table)).astype(np.intp))

    def apply(self, images: Tensor, *rounds: Any) -> Tensor:
        return self.table.apply(images, *rounds)


@dataclass(eq=False)
class SubPolicies(Kernel):
    """Each image picks a row of `chances`, which holds one for each round's operation.

    The table holds each of those operations with both signs, in that order, and then the identity.
    """

    table: OperationTable
    chances: np.ndarray

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return rng.random(count), rng.random((count, self.chances.shape[1]))

    def prepare(self, choice: np.ndarray, luck: np.ndarray) -> tuple[Any, ...]:
        picked = (choice * len(self.chances)).astype(np.intp)
        chances, rounds = self.chances[picked], luck.shape[1]
        entries = 2 * (rounds * picked[:, None] + np.arange(rounds)) + (luck < chances / 2)
        return self.table.prepare(np.where(luck < chances, entries, -1))

    def apply(self, images: Tensor, *rounds: Any) -> Tensor:
        return self.table.apply(images, *rounds)


@dataclass(eq=False)
class MixedChains(Kernel):
    """A weighted mean of the image and of `width` chains of operations on it.

    A chain's length is one of `depths`. The table ends in the identity, which is never picked.
    """

    table: OperationTable
    width: int
    depths: range
    alpha: float

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        return (
            rng.integers(len(self.table) - 1, size=(count, self.width, self.depths[-1])),
            rng.integers(self.depths.start, self.depths.stop, (count, self.width, 1)),
            rng.beta(self.alpha, self.alpha, (count, 1)),
            rng.dirichlet([self.alpha] * self.width, count),
        )

    def prepare(
        self, entries: np.ndarray, depths: np.ndarray, mixed: np.ndarray, shares: np.ndarray
    ) -> tuple[Any, ...]:
        entries = np.where(np.arange(entries.shape[2]) < depths, entries, -1)
        weights = (mixed * shares).T[..., None, None, None]
        return tuple((self.table.prepare(entries[:, n]), weights[n]) for n in range(self.width))

    def apply(self, images: Tensor, *chains: Any) -> Tensor:
        values = images.float()
        mean = values.clone()
        for rounds, weights in chains:
            mean.addcmul_(self.table.apply(images, *rounds).float() - values, weights)
        return mean if images.is_floating_point() else to_bytes(mean)


def _magnitudes(step: Any, bins: int, size: Sequence[int]) -> dict[str, np.ndarray]:
    """For each of the step's operations, (bins, 2): each magnitude with both of its signs."""
    if isinstance(step, v2.Transform):
        all_ops = getattr(step, "all_ops", True)
        own: Any = step
        lazy = own._AUGMENTATION_SPACE if all_ops else own._PARTIAL_AUGMENTATION_SPACE
        space = {name: (values(bins, *size), signed) for name, (values, signed) in lazy.items()}
    else:
        sizes = [] if name_of(step) == "TrivialAugmentWide" else [size]
        space = step._augmentation_space(bins, *sizes)
        space["Solarize"] = space["Solarize"][0].double() / 255, False  # v2's unit
    return {
        name: np.outer(
            np.broadcast_to(0 if values is None else values.tolist(), bins),
            [1, -1 if signed else 1],
        )
        for name, (values, signed) in space.items()
    }


def _operations(
    step: Any, bins: int, builder: Builder, used: slice | int = slice(None)
) -> list[Operation]:
    """Every operation equally often, at the `used` magnitudes."""
    magnitudes = _magnitudes(step, bins, builder.shape[1:])
    return [(name, value) for name in magnitudes for value in magnitudes[name][used].flat]


def _table(step: Any, builder: Builder, operations: Sequence[Operation]) -> OperationTable:
    builder.require_pixels(step)
    builder.require_color_or_grey(step)
    as_bytes = builder.sample.dtype == torch.uint8
    return OperationTable(operations, builder.shape, Sampler.of(step, builder), as_bytes=as_bytes)


@adapts("TrivialAugmentWide", covers=can_sample)
def trivial_augment(step: Any, builder: Builder) -> None:
    operations = _operations(step, step.num_magnitude_bins, builder)
    builder.append(Rounds(_table(step, builder, operations), 1), name_of(step))


@adapts("RandAugment", covers=can_sample)
def rand_augment(step: Any, builder: Builder) -> None:
    if step.magnitude not in range(bins := step.num_magnitude_bins):
        raise ValueError(
            f"RandAugment's magnitude must be from 0 to {bins - 1}, got {step.magnitude}."
        )
    operations = _operations(step, bins, builder, int(step.magnitude))
    builder.append(Rounds(_table(step, builder, operations), step.num_ops), name_of(step))


@adapts("AutoAugment", covers=can_sample)
def auto_augment(step: Any, builder: Builder) -> None:
    policies = step._policies if isinstance(step, v2.Transform) else step.policies
    magnitudes, rounds = _magnitudes(step, 10, builder.shape[1:]), max(map(len, policies))
    magnitudes["Identity"] = np.zeros((1, 2))
    padded = [[*policy, *[("Identity", 0, 0)] * (rounds - len(policy))] for policy in policies]
    operations = [
        (name, value)
        for policy in padded
        for name, _, level in policy
        for value in magnitudes[name][level or 0]
    ]
    chances = np.array([[chance for _, chance, _ in policy] for policy in padded])
    table = _table(step, builder, [*operations, IDENTITY])
    builder.append(SubPolicies(table, chances), name_of(step))


@adapts("AugMix", covers=can_sample)
def aug_mix(step: Any, builder: Builder) -> None:
    operations = _operations(step, 10, builder, slice(step.severity))
    depths = range(step.chain_depth, step.chain_depth + 1) if step.chain_depth > 0 else range(1, 4)
    table = _table(step, builder, [*operations, IDENTITY])
    builder.append(MixedChains(table, step.mixture_width, depths, step.alpha), name_of(step))
