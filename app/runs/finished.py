"""A finished run, rebuilt from its checkpoint alone."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn

from whitelight.datamodules import Pipeline
from whitelight.datamodules.loading import migrated, stored_preprocessor

from ..build.network import build_network
from ..build.steps import build_steps
from .checkpoints import check_harmless, read_checkpoint, stored_settings


class FinishedRun:
    def __init__(self, run: Path, *, trust: bool = False) -> None:
        checkpoint = read_checkpoint(run)
        # No command builds these two, and checking their classes would import Lightning.
        self.settings = replace(stored_settings(checkpoint), logger={}, callbacks={})
        if not trust:
            check_harmless(self.settings.as_dict(), remedy="pass --trust")
        self.data_state = migrated(checkpoint["ImageDataModule"])
        self.classes: list[str] = self.data_state["classes"]
        self.image_shape: list[int] = self.data_state["source_shape"]
        self.pixel_range: list[float] = self.data_state["pixel_range"]
        self.pixel_type: str = self.data_state["pixel_type"]
        self.input_shape: list[int] = checkpoint["whitelight"]["shape"]  # of the network
        self.weights: dict[str, Tensor] = checkpoint["state_dict"]  # of the Classifier

    def network(self) -> nn.Module:
        network = build_network(self.settings, self.input_shape, len(self.classes))
        nn.ModuleDict({"network": network}).load_state_dict(self.weights)
        return network.eval()

    def preprocessor(self) -> Pipeline:
        if self.data_state["preprocessed"]:
            raise ValueError("This run trained on exported data, so it can't whiten new images.")
        return stored_preprocessor(
            self.data_state,
            preprocess=build_steps(self.settings, "preprocess", self.image_shape),
            eval_transform=build_steps(self.settings, "eval_transform", self.image_shape),
            augment_first=self.settings.augment_first,
            seed=self.settings.seed,
        )
