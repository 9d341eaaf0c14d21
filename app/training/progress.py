"""One progress bar for the whole run, a line for each epoch, the learning curve and the time."""

import sys
import time
from typing import Any

from lightning.pytorch import Callback, Trainer
from tqdm.auto import tqdm


class Progress(Callback):
    def __init__(self, *, visible: bool) -> None:
        self.visible = visible
        self.curve: list[list[float]] = []  # pairs of epochs done and validation accuracy
        self.validated_step = -1
        self.started = time.perf_counter()

    def seconds(self) -> float:
        """With those that a resumed run had taken up to its checkpoint."""
        return time.perf_counter() - self.started

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.visible &= trainer.is_global_zero
        self.bar = tqdm(
            desc="Training",
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            leave=False,
            disable=None if self.visible else True,
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.validated_step, accuracy = trainer.global_step, module.scores.get("val_accuracy")
            if accuracy is None:  # the images have no labels
                return
            self.curve.append([trainer.current_epoch + 1, accuracy])
            if self.visible:
                line = f"epoch {trainer.current_epoch + 1:>3}   validation accuracy {accuracy:.2%}"
                tqdm.write(line, sys.stderr)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve, "seconds": self.seconds()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve = state_dict["curve"]
        self.started -= state_dict.get("seconds", 0)
