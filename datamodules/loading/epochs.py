"""What a loop iterates over: tickets for a Trainer, and batches for any other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch

SKIPPED_HOOK = (
    "These batches have not been augmented or whitened: the DataModule's hook was skipped. "
    "Give the Trainer the DataModule, as in trainer.fit(model, datamodule=data), "
    "or loop over data.batches('train')."
)

Served = tuple[Any, ...]  # (images, labels), or with more where the user asks for it


@dataclass(frozen=True)
class Progress:
    """Where a loop stands. A batch follows from this and the seed alone, so a resume is exact."""

    epoch: int = 0
    batch: int = 0
    length: int = 0  # of the epoch, where a longer loader beside ours makes ours start again
    shuffle: bool = True
    device: torch.device | None = None


class Loader:
    """Gives a Trainer one ticket for each batch. It counts no epochs, since the Trainer does."""

    def __init__(
        self, length: int, read: Callable[[Progress], Iterator[Served]], *, training: bool
    ) -> None:
        self.length, self.training, self._read = length, training, read
        self._expected: Progress | None = None
        self._batches: Iterator[Served] = iter(())

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator["Ticket"]:
        return (Ticket(self, number) for number in range(self.length))

    def serve(self, progress: Progress) -> Served:
        """Any batch. Batches that are asked for in order share their passes."""
        if progress != self._expected:
            self._batches = self._read(progress)
        self._expected = None  # a generator that has raised can't go on
        batch = next(self._batches)
        if progress.batch + 1 < max(self.length, progress.length):
            self._expected = replace(progress, batch=progress.batch + 1)
        else:
            self._batches = iter(())  # frees the last pass, and ends any workers
        return batch

    # These tell Lightning that a mid-epoch resume is safe.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_expected": None, "_batches": None}


class Ticket:
    """Stands for one batch. It can't be unpacked, so nobody trains on raw images by mistake."""

    def __init__(self, loader: Loader, number: int) -> None:
        # No dataclass, which Lightning would copy field by field on its way to the device.
        self.loader, self.number = loader, number

    def __iter__(self) -> NoReturn:
        raise ValueError(SKIPPED_HOOK)

    def __getitem__(self, key: object) -> NoReturn:
        raise ValueError(SKIPPED_HOOK)


class Batches:
    """A split's batches. As with a DataLoader, each loop over it is a new epoch."""

    def __init__(
        self, count: Callable[[], int], next_epoch: Callable[[], Iterator[Served]]
    ) -> None:
        self._count, self._next_epoch = count, next_epoch
        self._begun: Iterator[Served] | None = None  # by `next`

    def __len__(self) -> int:
        return self._count()

    def __iter__(self) -> Iterator[Served]:
        batches, self._begun = self._begun or self._next_epoch(), None
        return batches

    def __next__(self) -> Served:
        self._begun = self._begun or self._next_epoch()
        return next(self._begun)
