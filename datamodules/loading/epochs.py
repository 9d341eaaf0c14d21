"""Which images make each batch. A loader hands out tickets, which the DataModule serves."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from .placement import Batch, PlacedSplit

SKIPPED_HOOK = (
    "These batches have not been augmented or whitened: the DataModule's hook was skipped. "
    "Give the Trainer the DataModule, as in trainer.fit(model, datamodule=data), "
    "or loop over data.batches('train')."
)


class Ticket:
    """Stands for one batch. It can't be unpacked, so nobody trains on raw images by mistake."""

    def __init__(
        self, loader: "Loader", epoch: int, number: int, rows: Tensor, read: Callable[[], Batch]
    ) -> None:
        # No dataclass, which Lightning would copy field by field on its way to the device.
        self.loader, self.epoch, self.number = loader, epoch, number
        self.rows, self.read = rows, read

    def __iter__(self) -> NoReturn:
        raise ValueError(SKIPPED_HOOK)

    def __getitem__(self, key: object) -> NoReturn:
        raise ValueError(SKIPPED_HOOK)


@dataclass
class Position:
    """The next training batch. Order and augmentation follow from it, so a resume is exact."""

    epoch: int = 0
    batch: int = 0

    def finish_epoch(self) -> None:
        if self.batch:
            self.epoch, self.batch = self.epoch + 1, 0


@dataclass
class Loader:
    """One rank's share of a split. With a `position` it serves epochs, else it is in order."""

    split: str
    store: PlacedSplit
    batch_size: int
    rank: int
    ranks: int
    seed: int
    position: Position | None = None
    drop_last: bool = False

    def __post_init__(self) -> None:
        if len(self.store) < self.ranks:
            raise ValueError(
                f"The {self.split} split has fewer images than the {self.ranks} ranks."
            )
        if not len(self):
            raise ValueError(
                f"drop_last leaves no batch: batch_size is {self.batch_size:,}, "
                f"but a rank has {self.count:,} images."
            )

    @property
    def count(self) -> int:
        """This rank's images. Training ranks get equally many, so that all take equal steps."""
        if self.position:
            return len(self.store) // self.ranks
        return len(range(self.rank, len(self.store), self.ranks))

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(self.count / self.batch_size)

    def __iter__(self) -> Iterator[Ticket]:
        # A generator reads the position at the first batch, which is after a resume has set it.
        epoch, first = (self.position.epoch, self.position.batch) if self.position else (0, 0)
        order = torch.arange(len(self.store))
        if self.position:
            order = torch.from_numpy(
                np.random.default_rng([self.seed, epoch]).permutation(len(order))
            )
        share = order[self.rank :: self.ranks][: self.count]
        batches = share.split(self.batch_size)[first : len(self)]
        for number, read in enumerate(self.store.readers(batches)):
            yield Ticket(self, epoch, first + number, batches[number], read)

    # These tell Lightning that a mid-epoch resume is safe. The state is the DataModule's.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Batches:
    """A split's (images, labels). Like a DataLoader, each loop over it is a new epoch."""

    def __init__(self, next_pass: Callable[[], Loader], serve: Callable[[Ticket], Batch]) -> None:
        self._next_pass, self._serve = next_pass, serve
        self._loader = next_pass()
        self._begun = False
        self._tickets: Iterator[Ticket] = iter(self._loader)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        if self._begun:
            self._tickets = iter(self._next_pass())
        self._begun = True
        return map(self._serve, self._tickets)

    def __next__(self) -> Batch:
        return self._serve(next(self._tickets))
