"""Writing a run's checkpoint."""

from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer

from whitelight.datamodules.storage import write_text

from ..config.settings import Settings
from ..runs.checkpoints import FORMAT_VERSION, LAST, Checkpoint


class KeepLast(Callback):
    """Saves `checkpoints/last.ckpt` after each epoch, and every `checkpoint_steps` within one."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.config = yaml.safe_dump(settings.as_dict(), sort_keys=False)
        self.enabled = settings.trainer.get("enable_checkpointing", True)
        self.saved_step = -1

    def save(self, trainer: Trainer) -> None:
        if self.saved_step < 0 and trainer.is_global_zero:  # the folder may hold an earlier run
            (self.folder / "metrics.json").unlink(missing_ok=True)
            write_text(self.folder / "config.yaml", self.config)
        trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        self.saved_step = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, out: Any, batch: Any, index: int
    ) -> None:
        stepped = (index + 1) % trainer.accumulate_grad_batches == 0
        due = stepped and trainer.global_step % self.settings.checkpoint_steps == 0
        if self.enabled and due and index + 1 < trainer.num_training_batches:
            self.save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self.enabled:
            self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        shape = trainer.datamodule.shape  # type: ignore[attr-defined]
        stored = {
            "version": FORMAT_VERSION,
            "settings": self.settings.as_dict(),
            "shape": list(shape),
        }
        checkpoint["whitelight"] = stored
