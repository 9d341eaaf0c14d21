"""The randomness of one batch."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..ops.devices import to_device


@cache
def _normal_quantiles() -> Tensor:
    shares = (torch.arange(2**16, dtype=torch.float64) + 0.5) / 2**16
    quantiles: Tensor = torch.special.ndtri(shares)
    return quantiles.float()


class Draws:
    """What a batch's steps draw from, and what they may know about the batch.

    Parameters are drawn on the host and sent on without a wait, so they cost no kernel launches
    and are the same on every device.

    Attributes:
        key: The seed, then whatever tells this batch from others. `rng` depends on it alone.
        labels: The batch's labels. MixUp and CutMix replace them.
        rows: Each image's place in its source, where it has one.
        epoch: The epoch, from 0.
    """

    def __init__(
        self,
        key: Sequence[int],
        labels: Tensor | None = None,
        rows: Tensor | None = None,
        epoch: int = 0,
    ) -> None:
        self.key, self.labels, self.rows, self.epoch = key, labels, rows, epoch

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(self.key))

    def uniform(self, bounds: Sequence[float], size: int | tuple[int, ...]) -> NDArray[Any]:
        return self.rng.uniform(min(bounds), max(bounds), size)

    def new_seed(self) -> int:
        return int(self.rng.integers(2**32))

    def normal_like(self, images: Tensor) -> Tensor:
        """Standard normal noise, which is too large to send, so the device draws it."""
        if not images.is_cpu:
            with self.as_global_state(images.device):
                return images.new_empty(images.shape).normal_()
        # torch draws normals on one core. Looking up random quantiles takes a third of the time.
        bits = self.rng.bit_generator.random_raw(images.numel() // 4 + 1).view(np.uint16)
        picks = torch.from_numpy(bits[: images.numel()].astype(np.int32))
        return _normal_quantiles().index_select(0, picks).view(images.shape)

    @contextmanager
    def as_global_state(self, device: torch.device) -> Iterator[None]:
        """Seed torch's, NumPy's and Python's generators for foreign code, then restore them."""
        seed, numpy_state, python_state = self.new_seed(), np.random.get_state(), random.getstate()  # noqa: NPY002
        on_cpu = device.type == "cpu"
        with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
            torch.default_generator.manual_seed(seed)
            if not on_cpu:
                with torch.accelerator.device_index(device.index):
                    torch.get_device_module(device).manual_seed(seed)
            # All three are Mersenne Twisters, so one seed would give related streams.
            np.random.seed(self.new_seed())  # noqa: NPY002
            random.seed(self.new_seed())
            try:
                yield
            finally:
                np.random.set_state(numpy_state)  # noqa: NPY002
                random.setstate(python_state)


def send(values: NDArray[Any], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Move drawn parameters to the device without waiting for it."""
    return to_device(torch.from_numpy(values).to(dtype), device)
