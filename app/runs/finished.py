"""A finished run, rebuilt from its checkpoint alone."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn

from whitelight.datamodules import Pipeline
from whitelight.datamodules.loading.saved_state import check_version
from whitelight.datamodules.loading.transform_lists import TransformLists

from ..build.data import build_steps
from ..build.network import build_network
from .checkpoints import check_harmless, read_checkpoint, stored_settings


class FinishedRun:
    def __init__(self, run: Path, *, trust: bool = False) -> None:
        checkpoint = read_checkpoint(run)
        # No command builds these two, and checking their classes would import Lightning.
        self.settings = replace(stored_settings(checkpoint), logger={}, callbacks={})
        if not trust:
            check_harmless(self.settings.as_dict(), remedy="pass --trust")
        self.data_state = checkpoint["ImageDataModule"]
        check_version(self.data_state)
        self.classes: list[str] = self.data_state["classes"]
        self.image_shape: list[int] = self.data_state["source_shape"]
        # Earlier releases stored neither, and read every file as 8 bits.
        self.pixel_range: list[float] = self.data_state.get("pixel_range", [0, 255])
        self.pixel_type: str = self.data_state.get("pixel_type", "uint8")
        self.input_shape: list[int] = checkpoint["whitelight"]["shape"]  # of the network
        self.weights: dict[str, Tensor] = checkpoint["state_dict"]  # of the Classifier

    def network(self) -> nn.Module:
        network = build_network(self.settings, self.input_shape, len(self.classes))
        nn.ModuleDict({"network": network}).load_state_dict(self.weights)
        return network.eval()

    def preprocessor(self) -> Pipeline:
        if self.data_state["preprocessed"]:
            raise ValueError("This run trained on exported data, so it can't whiten new images.")
        preprocess = build_steps(self.settings, "preprocess", self.image_shape)
        eval_transform = build_steps(self.settings, "eval_transform", self.image_shape)
        transforms = TransformLists.of((), preprocess, eval_transform, self.settings.augment_first)
        stored = self.data_state["statistics"]
        for step, statistics in zip(transforms.fitted_steps, stored, strict=True):
            step.load_state_dict(statistics)
        return Pipeline(*transforms.in_order(augmented=False), seed=self.settings.seed)
