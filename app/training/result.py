"""What a finished run says beyond its mean scores: each class's accuracy, and its picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from whitelight.datamodules import ImageDataModule
from whitelight.models import Classifier


def _scored_splits(classifier: Classifier) -> list[str]:
    return [split for split in ("val", "test") if classifier.scores.get(f"{split}_count")]


def class_accuracies(
    classifier: Classifier, classes: Sequence[str]
) -> dict[str, dict[str, float | None]]:
    """The entries for `metrics.json`. A class with no image in a split has None."""
    entries = {}
    for split in _scored_splits(classifier):
        accuracies = classifier.predictions[split].class_accuracies(len(classes)).tolist()
        entries[f"{split}_class_accuracy"] = {
            name: None if math.isnan(accuracy) else accuracy
            for name, accuracy in zip(classes, accuracies, strict=True)
        }
    return entries


def draw_result(
    file: Path, classifier: Classifier, data: ImageDataModule, val_curve: Sequence[Sequence[float]]
) -> None:
    """The picture of the test split, or of the validation split if only that has labels."""
    from .result_figure import write_figure  # noqa: PLC0415  (matplotlib takes 0.5 s)

    losses, scores = classifier.loss_curves, classifier.scores
    curves = {
        "Loss": {"training": losses["train"], "validation": losses["val"]},
        "Accuracy (%)": {"validation": [[epochs, 100 * share] for epochs, share in val_curve]},
    }
    title, predictions = "No labelled images to validate or test on", None
    if scored := _scored_splits(classifier):
        split = scored[-1]
        accuracy, count = scores[f"{split}_accuracy"], scores[f"{split}_count"]
        name = "Test" if split == "test" else "Validation"
        title = f"{name} accuracy {accuracy:.2%} of {count:,} images"
        predictions = classifier.predictions[split]

    def images_at(places: Tensor) -> Tensor:
        origin, rows = data.rows(split)
        return data.source.load().splits[origin].images[rows[places]]

    write_figure(file, title, data.classes, curves, predictions, images_at)
