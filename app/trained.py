"""A finished run, rebuilt from its checkpoint alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from whitelight.datamodules import Pipeline
from whitelight.datamodules.recipe import Recipe
from whitelight.datamodules.saved_state import check_version
from whitelight.datamodules.sources.decoding import read_image

from .build import build_classifier, build_data, build_source, build_steps
from .checkpoints import read_checkpoint, stored_settings
from .run import Metrics, evaluate
from .trainer import build_trainer, quiet_libraries


class TrainedRun:
    def __init__(self, run: Path, *, trust: bool = False) -> None:
        checkpoint = read_checkpoint(run)
        self.settings = stored_settings(checkpoint, trust=trust, remedy="pass --trust")
        self.data_state = checkpoint["ImageDataModule"]
        check_version(self.data_state)
        self.classes: list[str] = self.data_state["classes"]
        self.image_shape: list[int] = self.data_state["source_shape"]
        self.classifier = build_classifier(self.settings)
        self.classifier.build(checkpoint["whitelight"]["shape"], len(self.classes))
        self.classifier.load_state_dict(checkpoint["state_dict"])

    def preprocessor(self) -> Pipeline:
        if self.data_state["preprocessed"]:
            raise ValueError("This run trained on exported data, so it can't whiten new images.")
        groups = ("preprocess", "eval_transform")
        preprocess, eval_transform = (
            build_steps(self.settings, g, self.image_shape) for g in groups
        )
        recipe = Recipe.of((), preprocess, eval_transform, self.settings["augment_first"])
        for step, statistics in zip(
            recipe.fitted_steps, self.data_state["statistics"], strict=True
        ):
            step.load_state_dict(statistics)
        return Pipeline(*recipe.lists(augmented=False), seed=self.settings["seed"])

    def predict(self, paths: Sequence[Path]) -> Iterator[tuple[str, float]]:
        """Each file's class and its probability. Files are brought to size as `Folder` does it."""
        channels, height, width = self.image_shape
        if channels not in (1, 3):
            raise ValueError(f"This run takes {channels} channels, and image files have 1 or 3.")
        model = nn.Sequential(self.preprocessor(), self.classifier.network).eval()
        for start in range(0, len(paths), 256):
            images = [
                read_image(path, channels, (height, width)) for path in paths[start : start + 256]
            ]
            with torch.inference_mode():
                best = model(torch.from_numpy(np.stack(images))).softmax(1).max(1)
            for label, probability in zip(best.indices.tolist(), best.values.tolist(), strict=True):
                yield self.classes[label], probability

    def test(self, data_dir: Path | None = None, cache_dir: Path | None = None) -> Metrics:
        """Evaluate on one device of this machine, with the statistics that the run trained with."""
        quiet_libraries()
        options = self.settings["trainer"].items()
        kept = {key: value for key, value in options if key.startswith(("limit_", "precision"))}
        settings = {**self.settings, "trainer": kept, "average_weights": 0, "cache_dir": cache_dir}
        for key in settings["data"].keys() & {"path", "root"}:
            settings["data"] = settings["data"] | {key: str(data_dir or settings["data"][key])}
        data = build_data(settings, build_source(settings))
        if data.classes != self.classes:
            raise ValueError(
                f"The run's classes are {self.classes}, but the data's are {data.classes}."
            )
        data.load_state_dict(self.data_state)
        evaluate(
            build_trainer(settings, None), self.classifier, data, validate="test" not in data.sizes
        )
        return self.classifier.scores
