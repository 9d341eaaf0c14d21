"""The one LightningModule."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from .labels import cross_entropies, is_labelled
from .muon import Muon
from .precision import true_float32
from .predictions import Predictions
from .schedules import Schedule
from .views import averaged_logits, resized

Batch = Sequence[Tensor]  # images and labels come first


class DivergedError(ValueError):
    """The loss is no longer a number."""


class NothingToTrainError(ValueError):
    """The network has fitted itself, and has no parameters."""


class Classifier(LightningModule):
    """Trains any network on an `ImageDataModule`.

    It trains and scores on the labelled images. Labels are classes (N,), where −1 means none, or
    soft labels (N, K), where a row of zeros does.

    Args:
        network: Builds it from the images' shape and the number of classes, once the data is set
            up. If the result has a `fit`, that gets the unaugmented training batches first,
            unless training resumes from `trainer.ckpt_path`.
        optimizer: Builds it from the trainable parameters, with their names.
        schedule: Scales every learning rate at each step.
        label_smoothing: For the training loss.
        resize: Scales of the training images, each for an equal part of the run.
        tta: Test-time augmentation, one of `TTA_MODES`, reported beside the plain accuracy.
        test_float32: Test without autocast or TF32, so that an exported model scores the same.
        compile: True, or a mode of `torch.compile`.
        seed: Decides the initial weights and dropout.
    """

    network: nn.Module

    def __init__(
        self,
        network: Callable[[Sequence[int], int], nn.Module],
        optimizer: Callable[[Iterable[tuple[str, Tensor]]], torch.optim.Optimizer] = Muon,
        schedule: Schedule | None = None,
        *,
        label_smoothing: float = 0.0,
        resize: Sequence[float] = (),
        tta: str = "none",
        test_float32: bool = True,
        compile: bool | str = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.build_network, self.build_optimizer = network, optimizer
        self.schedule = schedule or Schedule()
        self.label_smoothing, self.resize = label_smoothing, resize
        self.tta, self.test_float32, self.compile_mode, self.seed = tta, test_float32, compile, seed
        self.scores: dict[str, float] = {}  # the latest of each
        self.predictions: dict[str, Predictions] = {}  # the latest for "val" and "test"
        # For "train" and "val", pairs of epochs done and loss.
        self.loss_curves: dict[str, list[list[float]]] = {"train": [], "val": []}
        self._evaluated: list[Predictions] = []  # this rank's batches so far

    def configure_model(self) -> None:
        if not hasattr(self, "network"):
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            self.build(data.shape, len(data.classes))
            will_be_loaded = self.trainer.ckpt_path and self._is_trainable()
            if hasattr(self.network, "fit") and not will_be_loaded:
                self.network.fit(data.batches("train", augment=False, shard=False))  # type: ignore[operator]

    def setup(self, stage: str) -> None:
        self.configure_model()
        if stage == "fit" and not self._is_trainable():
            raise NothingToTrainError("This network has nothing to train: call trainer.test.")

    def _is_trainable(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @torch.inference_mode(False)
    def build(self, shape: Sequence[int], num_classes: int) -> None:
        torch.manual_seed(self.seed)
        self.network = self.build_network(shape, num_classes)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trainable = [(name, p) for name, p in self.named_parameters() if p.requires_grad]
        optimizer = self.build_optimizer(trainable)
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
        return optimizer

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_floating_point():
            raise ValueError("The network got raw pixels: pass them through data.preprocessor().")
        logits: Tensor = self.network(images)
        return logits

    def on_train_start(self) -> None:
        self.steps = int(self.trainer.estimated_stepping_batches)
        self._totals = torch.zeros(2, device=self.device)  # the epoch's loss and labelled images
        self.training_forward: Callable[[Tensor], Tensor] = self.forward
        if self.compile_mode:  # not for evaluation, which is too short to repay it
            torch.compiler.reset()  # else a sweep's earlier jobs use up the recompile limit
            mode = self.compile_mode if isinstance(self.compile_mode, str) else None
            self.training_forward = torch.compile(self.forward, mode=mode, dynamic=False)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Both follow from the step count, so a resumed run continues exactly.
        factor = self.schedule(self.global_step, self.steps)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["initial_lr"] * factor
        key = [self.seed, self.global_rank, self.current_epoch, batch_idx]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        # torch.manual_seed would seed every backend, which takes 0.2 ms.
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images, labels = batch[:2]
        images = resized(images, self.resize, self.global_step / self.steps)
        if len(images) == 1:  # batch norm can't take one value, so it uses its running statistics
            self.network.eval()
        logits = self.training_forward(images)
        if len(images) == 1:
            self.network.train()
        total = cross_entropies(logits, labels, self.label_smoothing).sum()
        count = is_labelled(labels).sum(dtype=total.dtype)
        self._totals += torch.stack([total.detach(), count])
        if self.device.type == "cpu":  # on a GPU this would wait for the device
            self._check_finite(total.item())
        return total / count.clamp_min(1)

    def on_train_epoch_end(self) -> None:
        total, count = self.trainer.strategy.reduce(self._totals, reduce_op="sum").tolist()
        self._totals.zero_()
        if count:
            self._report("train", {"loss": total / count})

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluated.append(Predictions.of(self(batch[0]), batch[1]))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        images, labels = batch[:2]
        with true_float32(self.device) if self.test_float32 else nullcontext():
            logits = self(images)
            averaged = averaged_logits(self, images, logits, self.tta)
            self._evaluated.append(Predictions.of(logits, labels, averaged))

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation("val")

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation("test")

    def _finish_evaluation(self, split: str) -> None:
        batches, self._evaluated = self._evaluated, []
        if self.trainer.sanity_checking or not batches:
            return
        predictions = Predictions.joined(batches)
        if self.trainer.world_size > 1:
            predictions = predictions.of_all_ranks()
        self.predictions[split] = predictions
        self.scores[f"{split}_count"] = len(predictions.labelled().labels)
        if scores := predictions.scores(tta=split == "test" and self.tta != "none"):
            self._report(split, scores)

    def _report(self, split: str, scores: dict[str, float]) -> None:
        self._check_finite(scores["loss"])
        if self.trainer.state.fn == "fit":
            self.loss_curves[split].append([self.current_epoch + 1, scores["loss"]])
        named = {f"{split}_{name}": score for name, score in scores.items()}
        self.scores |= named
        self.log_dict(named, sync_dist=True, reduce_fx="max")  # every rank has the same values

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(
                f"Training diverged: the loss is {loss} by step {self.global_step}. "
                "Lower optimizer.lr, or raise the whitening's eps."
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["loss_curves"] = self.loss_curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.state.fn == "fit":
            self.loss_curves = checkpoint.get("loss_curves", self.loss_curves)
