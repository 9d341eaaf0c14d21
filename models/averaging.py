"""An exponential moving average of the weights, in one operation a step for the whole network."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

Weights = dict[str, Tensor]


def _overwrite(module: LightningModule, weights: Weights) -> None:
    for name, weight in module.state_dict().items():
        if name in weights:
            weight.copy_(weights[name])


class AverageWeights(Callback):
    """Validates, saves and finishes with the average of the parameters and the float buffers.

    In a checkpoint, `state_dict` is the average, and training goes on from `current_model_state`.
    Lightning's `EMAWeightAveraging` writes the same, but waits for the device in every step.
    """

    def __init__(self, decay: float) -> None:
        if not 0 <= decay < 1:
            raise ValueError(f"decay must be in [0, 1), got {decay}.")
        self.decay = decay
        self.average: Weights = {}  # empty until the first step
        self.averaged_step = 0
        self.set_aside: Weights = {}  # the trained weights, while the module holds the average

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._use_trained(module)
        # These share the module's memory, now that it is on its device and in its format.
        self.live = {name: w for name, w in module.state_dict().items() if w.is_floating_point()}
        self.average = {
            name: torch.empty_like(weight).copy_(self.average[name])
            for name, weight in self.live.items()
            if self.average
        }

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == self.averaged_step:  # gradients are being accumulated
            return
        self.averaged_step = trainer.global_step
        if self.average:
            torch._foreach_lerp_([*self.average.values()], [*self.live.values()], 1 - self.decay)
        else:
            self.average = {name: weight.clone() for name, weight in self.live.items()}

    def on_validation_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            self._use_average(module)

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            self._use_trained(module)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._use_average(module)

    def _use_average(self, module: LightningModule) -> None:
        self.set_aside = {name: weight.clone() for name, weight in module.state_dict().items()}
        _overwrite(module, self.average)

    def _use_trained(self, module: LightningModule) -> None:
        _overwrite(module, self.set_aside)
        self.set_aside = {}

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["current_model_state"] = checkpoint["state_dict"] | self.set_aside
        checkpoint["state_dict"].update(self.average)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit":
            self.average, self.averaged_step = checkpoint["state_dict"], checkpoint["global_step"]
            self.set_aside = checkpoint.get("current_model_state", {})
