"""The DataModule: a `BatchServer` with Lightning's hooks, and its state for checkpoints."""

import warnings
from typing import Any, NoReturn

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning_utilities import apply_to_collection

from .loading import saved_state
from .loading.epochs import Loader, Progress, Served, Ticket
from .loading.maker import BatchMaker
from .loading.server import BatchServer
from .ops.arguments import resolve_device
from .storage.fingerprints import identity

OLD_IMPORT = (
    "This is a DataModule of `lightning`. If your Trainer is from `pytorch_lightning`, change "
    "`import pytorch_lightning as pl` to `import lightning.pytorch as pl`."
)


class ImageDataModule(BatchServer, LightningDataModule):
    """Keeps images on the training device, and augments and whitens whole batches there.

    Give it to a Trainer, or loop over `batches`. `DataSettings` describes the arguments.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ranks_agree = False  # on the statistics
        self._steps_at_setup: saved_state.State = {}
        self._saved_settings: list[saved_state.State] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trainer" and any(
            kind.__module__.startswith("pytorch_lightning") for kind in type(value).__mro__
        ):
            raise ValueError(OLD_IMPORT)
        if name in ("batch_size", "drop_last") and (trainer := getattr(self, "trainer", None)):
            trainer.reload_dataloaders_every_n_epochs = 1  # else it would keep the old batches
        super().__setattr__(name, value)

    def __iter__(self) -> NoReturn:  # as the other package's Trainer tries, taking it for a loader
        raise ValueError(f"To loop over a DataModule, use data.batches('train'). {OLD_IMPORT}")

    def prepare_data(self) -> None:
        self.source.load(self.cache)

    def setup(self, stage: str | None = None) -> None:
        """Put the images on the device, and fit or load the statistics."""
        if not (trainer := self.trainer):
            return super().setup()
        self._device = resolve_device(trainer.strategy.root_device)
        statistics = self._fitted().statistics if trainer.is_global_zero else None
        if trainer.world_size > 1 and not self._ranks_agree:
            (maker := self._maker()).use_statistics(trainer.strategy.broadcast(statistics or []))
            self._after_fit(maker)
            self._ranks_agree = True
        if is_overridden("on_after_batch_transfer", trainer.lightning_module):
            # Lightning would say that the model's hook is skipped, but ours calls it.
            warnings.filterwarnings(
                "ignore", "You have overridden `on_after_batch_transfer` in both"
            )

    def train_dataloader(self) -> Loader:
        return self._loader("train", training=True)

    def val_dataloader(self) -> Loader | list[Loader]:
        return self._loader("val") if "val" in self.sizes else []

    def test_dataloader(self) -> Loader:
        return self._loader("test")

    def predict_dataloader(self) -> Loader:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        """Turn each ticket into its batch, then call the model's own hook."""
        parts: list[Any] = []
        apply_to_collection(batch, (Ticket, torch.Tensor), parts.append)
        if any(isinstance(part, Ticket) for part in parts):
            batch = apply_to_collection(batch, Ticket, self._serve)
        elif isinstance(batch, tuple | list) and not all(map(torch.is_floating_point, parts)):
            raise ValueError(  # anything else is the model's example input
                "The hook serves only the loaders of an ImageDataModule. "
                "Whiten other batches with data.preprocessor()."
            )
        if not self.trainer:
            return batch
        batch = self.trainer.precision_plugin.convert_input(batch)
        return self.trainer.lightning_module.on_after_batch_transfer(batch, dataloader_idx)

    def _serve(self, ticket: Ticket) -> Served:
        trainer, loader = self.trainer, ticket.loader
        if not (trainer and trainer.training and loader.training):
            return loader.serve(Progress(batch=ticket.number, device=self._device))
        progress = _progress_of(trainer, self._device)
        self._next_loop, served = (progress.epoch + 1, 0), progress.batch + 1
        self._open_loop = (progress.epoch, served) if served < progress.length else None
        return loader.serve(progress)

    def _after_fit(self, maker: BatchMaker) -> None:
        super()._after_fit(maker)
        # As a resumed run will build them, whatever a callback changes in `augment` later.
        self._steps_at_setup = saved_state.describe(maker.lists)

    def state_dict(self) -> dict[str, Any]:
        maker, source = self._fitted(), self.source.load(self.cache)
        if (setting := self._setting()) not in self._saved_settings:
            self._saved_settings.append(setting)
        return {
            "version": saved_state.STATE_VERSION,
            "statistics": maker.statistics,
            "position": list(self._open_loop or self._next_loop),
            "ranks": self._sampler("train", training=False).ranks,
            "classes": self.classes,
            "source_shape": list(maker.kind_of(maker.data.fit_on).shape),
            "pixel_range": [float(value) for value in source.pixel_range],
            "pixel_type": source.pixel_type,
            "preprocessed": source.preprocessed,
            "setting": setting,
            "effect": saved_state.effect_of(maker),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a checkpoint's statistics, in place of any that were fitted or cached."""
        state = saved_state.migrated(state_dict)
        saved_state.check_same_input(state, self._maker())
        if self.trainer and self.trainer.state.fn == "fit":
            self._check_resumable(state)
        maker = self._new_maker()  # so that a refusal leaves this DataModule as it was
        maker.use_statistics(state["statistics"])
        saved_state.check_same_effect(state, maker)
        self._last_maker = maker
        self._after_fit(maker)
        epoch, batch = state["position"]
        # The rest of an epoch exists only for batches that are cut as they were.
        goes_on = not batch or self._cuts_batches_as(state)
        self._next_loop, self._open_loop = (epoch, batch) if goes_on else (epoch + 1, 0), None

    def _cuts_batches_as(self, state: saved_state.State) -> bool:
        if self.drop_last and self.batch_size > self.sizes["train"]:
            return False
        sampler, saved = self._sampler("train", training=True), state["setting"]
        same = (saved["batch_size"], saved["drop_last"]) == (self.batch_size, self.drop_last)
        within = state["position"][1] < len(sampler)
        return same and within and state["ranks"] in (None, sampler.ranks)

    def _check_resumable(self, state: saved_state.State) -> None:
        # What was changed since this very object saved the state is meant, as by the Tuner.
        if state["setting"] not in self._saved_settings:
            saved_state.check_resumable(state["setting"], self._setting())
        if state["position"][1] and not self._cuts_batches_as(state):
            raise ValueError(
                "Can't resume from this checkpoint: it was saved within an epoch, with another "
                "number of devices or another batch size. Finish that epoch as it was begun."
            )

    def _setting(self) -> saved_state.State:
        """All that decides the training batches, for refusing a resume with anything else."""
        maker = self._maker()
        train, sampling = maker.data.splits["train"], self.sampling
        return {
            "val_size": float(self.val_size),
            "fold": self.fold and [int(number) for number in self.fold],
            "training data": f"{len(train):,} images with hash {train.fingerprint[:12]}",
            **(self._steps_at_setup or saved_state.describe(maker.lists)),
            "sampling": sampling if isinstance(sampling, str) else identity(np.asarray(sampling)),
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "seed": self.seed,
        }


def _progress_of(trainer: Trainer, device: torch.device) -> Progress:
    """The Trainer's own count, so that ours can't part from it."""
    batch, length = trainer.fit_loop.epoch_loop.batch_idx + 1, trainer.num_training_batches
    length = batch + 1 if length == float("inf") else max(int(length), batch + 1)
    shuffle = not trainer.overfit_batches  # type: ignore[attr-defined]
    return Progress(trainer.current_epoch, batch, length, shuffle, device)
