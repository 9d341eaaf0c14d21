"""The DataModule: a `BatchServer` with Lightning's hooks, and its state for checkpoints."""

from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from .loading.epochs import Loader, Ticket
from .loading.saved_state import (
    STATE_VERSION,
    check_resumable,
    check_same_steps,
    check_version,
    describe,
)
from .loading.server import BatchServer
from .ops.arguments import resolve_device


class ImageDataModule(BatchServer, LightningDataModule):
    """Keeps images on the training device, and augments and whitens whole batches there.

    Give it to a Trainer, or loop over `batches`. The arguments are described at `__init__`.
    """

    _ranks_agree = False  # on the statistics

    def prepare_data(self) -> None:
        self.source.load(self.cache)

    def setup(self, stage: str | None = None) -> None:
        """Put the images on the device, and fit or load the statistics."""
        strategy = self.trainer.strategy if self.trainer else None
        if strategy:
            self._maker.move_to(resolve_device(strategy.root_device))
        statistics = self._maker.fit() if strategy is None or strategy.is_global_zero else []
        if self.trainer and self.trainer.world_size > 1 and not self._ranks_agree:
            self._maker.adopt(self.trainer.strategy.broadcast(statistics))
            self._ranks_agree = True
        if stage == "fit":
            self.position.finish_epoch()  # a checkpoint's position is loaded after this

    def train_dataloader(self) -> Loader:
        return self._loader("train", self.position)

    def val_dataloader(self) -> Loader | list[Loader]:
        return self._loader("val") if "val" in self.sizes else []

    def test_dataloader(self) -> Loader:
        return self._loader("test")

    def predict_dataloader(self) -> Loader:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        if isinstance(batch, Ticket):
            if batch.loader.position is self.position:
                self._count(batch)
            batch = self._serve(batch)
        elif isinstance(batch, tuple | list) and not all(map(torch.is_floating_point, batch)):
            raise ValueError(  # anything else is the model's example input
                "The hook serves only this DataModule's own loaders. "
                "Whiten other batches with data.preprocessor()."
            )
        return self.trainer.precision_plugin.convert_input(batch) if self.trainer else batch

    def _count(self, ticket: Ticket) -> None:
        self.position.epoch, self.position.batch = ticket.epoch, ticket.number + 1
        # The Trainer's epoch is shorter than ours under limit_train_batches.
        limit = self.trainer.num_training_batches if self.trainer else len(ticket.loader)
        if self.position.batch >= min(limit, len(ticket.loader)):
            self.position.finish_epoch()

    def state_dict(self) -> dict[str, Any]:
        data = self._maker.data
        return {
            "version": STATE_VERSION,
            "statistics": self._maker.fit(),
            "position": [self.position.epoch, self.position.batch],
            "classes": data.classes,
            "source_shape": list(data.splits["train"].images.shape[1:]),
            "preprocessed": data.preprocessed,
            "setting": self._setting(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a checkpoint's statistics, in place of any that were fitted or cached."""
        check_version(state_dict)
        check_same_steps(state_dict["setting"], self.transforms)
        if self.trainer and self.trainer.state.fn == "fit":
            check_resumable(state_dict["setting"], self._setting())
        self._maker.adopt(state_dict["statistics"])
        self.position.epoch, self.position.batch = state_dict["position"]

    def _setting(self) -> dict[str, Any]:
        """All that decides the training batches, for refusing a resume with anything else."""
        count, key = self.sizes["train"], self._maker.training_key
        return {
            "val_size": float(self.val_size),
            "training data": f"{count:,} images with hash {key[:12]}",
            **describe(self.transforms),
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "seed": self.seed,
        }
