"""Where a split's images lie, and how a batch gets from there to the device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

from ..ops.devices import to_device

Batch = tuple[Tensor, Tensor]
PREFETCHED = 2


@dataclass
class PlacedSplit:
    """A split: some `rows` of the `images`, which train and val share without a copy."""

    images: Tensor
    labels: Tensor
    rows: Tensor  # on the host
    device: torch.device  # where batches go
    streamed: bool = False  # the images are not on the device, so batches are read ahead

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Tensor) -> Batch:
        rows = to_device(self.rows[positions], self.images.device)
        images, labels = self.images.index_select(0, rows), self.labels.index_select(0, rows)
        if images.is_cpu and self.device.type == "cuda":
            images = images.pin_memory()
        return to_device(images, self.device), to_device(labels, self.device)

    def readers(self, batches: Iterable[Tensor]) -> Iterator[Callable[[], Batch]]:
        """For each tensor of positions, a function that gives its batch."""
        if not self.streamed:
            yield from (partial(self.take, positions) for positions in batches)
            return
        with ThreadPoolExecutor(1) as pool:
            pending: deque[Future[Batch]] = deque()
            for positions in batches:
                pending.append(pool.submit(self.take, positions))
                if len(pending) > PREFETCHED:
                    yield pending.popleft().result
            yield from (future.result for future in pending)

    def mapped(self, function: Callable[[Tensor], Tensor], shape: tuple[int, ...]) -> Self:
        """A store on the device, of `function` applied to all images."""
        images = torch.empty(len(self), *shape, device=self.device, dtype=torch.float32)
        for positions in torch.arange(len(self)).split(256):
            start = int(positions[0])
            images[start : start + len(positions)] = function(self.take(positions)[0])
        labels = self.labels[self.rows].to(self.device)
        rows = torch.arange(len(self))
        return replace(self, images=images, labels=labels, rows=rows, streamed=False)
