"""Somebody else's LightningModule, which keeps the batches that it gets, and a quiet Trainer."""

import lightning as L
import torch

QUIET = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")


class Recorder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = {"train": [], "val": [], "test": []}
        self.steps = []  # the epoch and number of each training batch
        self.lr = 0.01

    def forward(self, images):
        return images * self.weight

    def training_step(self, batch, batch_idx):
        self.seen["train"].append(batch)
        self.steps.append((self.current_epoch, batch_idx))
        return self.weight.square().sum()

    def validation_step(self, batch):
        self.seen["val"].append(batch)

    def test_step(self, batch):
        self.seen["test"].append(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)


def make_trainer(**options):
    defaults = {"accelerator": "cpu", "devices": 1, "max_epochs": 2, **dict.fromkeys(QUIET, False)}
    return L.Trainer(**defaults | options)
