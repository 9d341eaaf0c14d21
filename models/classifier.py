"""The one LightningModule."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy

from .muon import Muon
from .schedules import Schedule
from .views import averaged_logits, resized

Batch = tuple[Tensor, Tensor]


class DivergedError(ValueError):
    """The loss is no longer a number."""


class NothingToTrainError(ValueError):
    """The network has fitted itself, and has no parameters."""


class Classifier(LightningModule):
    """Trains any network on an `ImageDataModule`.

    Args:
        network: Builds it from the images' shape and the number of classes, once the data is set
            up. If the result has a `fit`, that gets the unaugmented training batches first.
        optimizer: Builds it from the trainable parameters, with their names.
        schedule: Scales every learning rate at each step.
        label_smoothing: For the training loss.
        resize: Scales of the training images, each for an equal part of the run.
        tta: Test-time augmentation, one of `TTA_MODES`, reported beside the plain accuracy.
        test_float32: Test without autocast, so that an exported model gives the same accuracy.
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

    def configure_model(self) -> None:
        if not hasattr(self, "network"):
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            self.build(data.shape, len(data.classes))
            if hasattr(self.network, "fit"):
                self.network.fit(data.batches("train", augment=False, shard=False))  # type: ignore[operator]

    def setup(self, stage: str) -> None:
        self.configure_model()
        if stage == "fit" and not any(p.requires_grad for p in self.parameters()):
            raise NothingToTrainError("This network has nothing to train: call trainer.test.")

    @torch.inference_mode(False)
    def build(self, shape: Sequence[int], num_classes: int) -> None:
        torch.manual_seed(self.seed)
        self.network = self.build_network(shape, num_classes)
        self.train_loss, self.eval_loss = (MeanMetric(nan_strategy="disable") for _ in range(2))
        self.accuracy, self.tta_accuracy = (
            MulticlassAccuracy(num_classes, average="micro", validate_args=False) for _ in range(2)
        )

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
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images, labels = batch
        images = resized(images, self.resize, self.global_step / self.steps)
        if len(images) == 1:  # batch norm can't take one value, so it uses its running statistics
            self.network.eval()
        logits = self.training_forward(images)
        loss = F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        if len(images) == 1:
            self.network.train()
        self.train_loss.update(loss.detach(), torch.full_like(loss, len(labels)))
        if self.device.type == "cpu":  # on a GPU this would wait for the device
            self._check_finite(loss.item())
        return loss

    def on_train_epoch_end(self) -> None:
        if self.train_loss.update_called:
            self._report({"train_loss": self.train_loss.compute().item()})
            self.train_loss.reset()
            self._check_finite(self.scores["train_loss"])

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(
                f"Training diverged: the loss is {loss} by step {self.global_step}. "
                "Lower optimizer.lr, or raise the whitening's eps."
            )

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluate(*batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        with (
            torch.autocast(self.device.type, enabled=False) if self.test_float32 else nullcontext()
        ):
            logits = self._evaluate(*batch)
            if self.tta != "none":
                self.tta_accuracy.update(
                    averaged_logits(self, batch[0], logits, self.tta), batch[1]
                )

    def _evaluate(self, images: Tensor, labels: Tensor) -> Tensor:
        logits: Tensor = self(images)
        self.eval_loss.update(F.cross_entropy(logits.float(), labels, reduction="none"))
        self.accuracy.update(logits, labels)
        return logits

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation("val")

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation("test")

    def _finish_evaluation(self, split: str) -> None:
        """The metrics sum their counts over the ranks, so uneven shards weigh right."""
        metrics = {
            "loss": self.eval_loss,
            "accuracy": self.accuracy,
            "accuracy_tta": self.tta_accuracy,
        }
        scores = {
            f"{split}_{name}": m.compute().item() for name, m in metrics.items() if m.update_called
        }
        count = self.trainer.strategy.reduce(self.accuracy.tp + self.accuracy.fn, reduce_op="sum")  # type: ignore[operator]
        for metric in metrics.values():
            metric.reset()
        if not self.trainer.sanity_checking:
            self._check_finite(scores[f"{split}_loss"])
            self._report(scores)
            self.scores[f"{split}_count"] = int(count)

    def _report(self, scores: dict[str, Any]) -> None:
        self.scores |= scores
        self.log_dict(scores, sync_dist=True, reduce_fx="max")  # every rank has the same values
