"""Writing a run's checkpoints: the last one, and with `checkpoint=best` the best."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, callbacks

from ..config.settings import Settings
from ..runs.checkpoints import FORMAT_VERSION, Checkpoint, read_checkpoint
from ..runs.folder import RunFolder


class KeepLast(callbacks.Checkpoint):
    """Saves after each epoch, and every `checkpoint_steps` within one.

    Lightning calls this kind of callback last, so the others' states are up to date.
    """

    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        self.settings, self.folder = settings, folder
        self.enabled = settings.trainer.get("enable_checkpointing", True)
        self.saved_step = -1

    def save(self, trainer: Trainer) -> None:
        if self.saved_step != trainer.global_step:
            trainer.save_checkpoint(self.folder.last, weights_only=False)
            self.saved_step = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, out: Any, batch: Any, index: int
    ) -> None:
        stepped = (index + 1) % trainer.accumulate_grad_batches == 0
        due = stepped and trainer.global_step % self.settings.checkpoint_steps == 0
        if self.enabled and due and index + 1 < trainer.num_training_batches:
            self.save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self.saved_step = -1  # one from within this step lacks the epoch's end
        if self.enabled:
            self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        checkpoint["whitelight"] = {
            "version": FORMAT_VERSION,
            "settings": self.settings.as_dict(),
            "shape": list(trainer.datamodule.shape),  # type: ignore[attr-defined]
            "ranks": trainer.world_size,
        }


class KeepBest(Callback):
    """Saves whenever the validation accuracy is higher than ever before."""

    def __init__(self, folder: RunFolder, resumed: Path | None) -> None:
        self.folder, self.resumed = folder, resumed
        self.best: dict[str, float] = {}  # its accuracy, epoch and step

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        """A resumed run keeps its best so far, if that still lies beside its checkpoint."""
        if self.resumed and self.best and trainer.is_global_zero:
            earlier = self.resumed.with_name(self.folder.best.name)
            states = read_checkpoint(earlier)["callbacks"] if earlier.exists() else {}
            if states.get(self.state_key) != self.best:
                self.best = {}
            elif not self.folder.holds(earlier):
                self.folder.copy_best(earlier)
        self.best = trainer.strategy.broadcast(self.best)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.consider(trainer, module.scores["val_accuracy"], trainer.current_epoch + 1)

    def consider(self, trainer: Trainer, accuracy: float, epoch: int) -> None:
        if accuracy > self.best.get("accuracy", -1):
            self.best = {"accuracy": accuracy, "epoch": epoch, "step": trainer.global_step}
            trainer.save_checkpoint(self.folder.best, weights_only=False)

    def load_into(self, module: LightningModule, trainer: Trainer) -> None:
        saved = read_checkpoint(self.folder.best)["state_dict"] if trainer.is_global_zero else {}
        module.load_state_dict(trainer.strategy.broadcast(saved))

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict


class ResumeEarlyStopping(Callback):
    """Lightning would train on after an early stop, and would ignore a new patience."""

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        for callback in trainer.early_stopping_callbacks:
            state = checkpoint["callbacks"].get(callback.state_key)
            if state and isinstance(callback, callbacks.EarlyStopping):
                state["patience"] = callback.patience
                trainer.should_stop |= state["wait_count"] >= max(1, callback.patience)
