"""Calling a step that has no kernel: under seeded global generators, and in the right mode."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..ops.devices import HOST
from .kernels.contract import Drawn, Kernel
from .kernels.registry import Step, inner_steps


@contextmanager
def seeded(seeds: Sequence[int] = (0, 1, 2), device: torch.device = HOST) -> Iterator[None]:
    """Seed torch's, NumPy's and Python's generators, then restore them.

    All three are Mersenne Twisters, so one seed for all would give related streams.
    """
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    with torch.random.fork_rng([] if device == HOST else [device], device_type=device.type):
        torch.default_generator.manual_seed(seeds[0])
        if device != HOST:
            with torch.accelerator.device_index(device.index):
                torch.get_device_module(device).manual_seed(seeds[0])
        np.random.seed(seeds[1])  # noqa: NPY002
        random.seed(seeds[2])
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)


def _modules(step: Any) -> Iterator[nn.Module]:
    if isinstance(step, nn.Module):
        yield from step.modules()
    for inner in inner_steps(step):
        yield from _modules(inner)


@contextmanager
def in_mode(steps: Sequence[Step], *, training: bool) -> Iterator[None]:
    """Outside of training, hold the modules among the steps in evaluation mode."""
    switched = [] if training else [m for step in steps for m in _modules(step) if m.training]
    for module in switched:
        module.training = False
    try:
        yield
    finally:
        for module in switched:
            module.training = True


class ForeignKernel(Kernel):
    """Runs steps on one batch after another, each under that batch's own seeds."""

    blockwise = False

    def __init__(self, steps: Sequence[Step], *, training: bool) -> None:
        self.steps, self.training = steps, training

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        """One row for the whole batch: its size, and its three seeds."""
        return (np.array([[count, *(rng.integers(2**32) for _ in range(3))]]),)

    def prepare(self, batches: np.ndarray) -> tuple[Any, ...]:
        return batches[:, 0].tolist(), batches[:, 1:].tolist()

    def apply_with_labels(
        self, images: Tensor, labels: Tensor | None, sizes: list[int], seeds: list[list[int]]
    ) -> tuple[Tensor, Tensor | None]:
        each_labels = [None] * len(sizes) if labels is None else labels.split(sizes)
        results = []
        with in_mode(self.steps, training=self.training):
            for *batch, own in zip(images.split(sizes), each_labels, seeds, strict=True):
                with seeded(own, images.device):
                    results.append(self.run_batch(*batch))
        if len(results) == 1:
            return results[0]
        all_images, all_labels = zip(*results, strict=True)
        return torch.cat(all_images), None if labels is None else torch.cat(all_labels)

    def run_batch(self, images: Any, labels: Any) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError
