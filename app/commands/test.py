"""Evaluate a finished run on its own or other data, with the run's statistics and classes."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from whitelight.datamodules import ImageDataModule, sources
from whitelight.datamodules.storage import written_whole
from whitelight.models import Classifier, Predictions

from ..build.classifier import build_classifier
from ..build.data import build_data, build_source
from ..build.trainer import build_trainer, quiet_libraries
from ..config.settings import Settings, SubsetSettings
from ..runs.finished import FinishedRun
from ..training.train_and_test import evaluate, summary
from .other_data import OtherData, open_source

SUFFIXES = (".csv",)


def _settings_here(
    run: FinishedRun, data_dir: Path | None, cache_dir: Path | None, *, own_data: bool
) -> Settings:
    """The run's settings for one device of this machine."""
    kept = ("precision", "limit_") if own_data else ("precision",)
    trainer = {key: value for key, value in run.settings.trainer.items() if key.startswith(kept)}
    data = dict(run.settings.data)
    for key in data.keys() & {"path", "root"}:
        data[key] = str(data_dir or data[key])
    settings = replace(
        run.settings,
        data=data,
        trainer=trainer | {"devices": 1},
        average_weights=0,
        cache_dir=str(cache_dir) if cache_dir else None,
    )
    if own_data:
        return settings
    return replace(settings, val_size=0, fold=None, subset=SubsetSettings(), sampling="shuffle")


def evaluate_run(
    run: FinishedRun,
    data_dir: Path | None = None,
    cache_dir: Path | None = None,
    other: OtherData | None = None,
) -> tuple[Classifier, ImageDataModule]:
    """On the test split, or on the validation split if there is none."""
    quiet_libraries()
    settings = _settings_here(run, data_dir, cache_dir, own_data=other is None)
    data = build_data(ImageDataModule, settings, other or build_source(settings))
    data.load_state_dict(run.data_state)
    classifier = build_classifier(settings)
    classifier.build(run.input_shape, len(run.classes))
    classifier.load_state_dict(run.weights)
    evaluate(build_trainer(settings), classifier, data, validate="test" not in data.sizes)
    if not classifier.predictions:
        raise ValueError("The run has no test or validation images. Give others with --data.")
    return classifier, data


def _image_names(data: ImageDataModule, split: str) -> list[str]:
    """Each image's file, or else its row in the source's split."""
    source, (origin, rows) = data.source, data.rows(split)
    if isinstance(source, OtherData):
        origin, source = source.origin, source.source
    files = source.files()[origin] if isinstance(source, sources.Folder) else None
    return [files[row] if files else str(row) for row in rows.tolist()]


def _as_text(name: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    is_formula = re.match(r"\s*[=+\-@]", name) and not re.fullmatch(r"[+-]\d+", name)
    return f"'{name}" if is_formula else name


def write_predictions(
    out: Path, images: list[str], predictions: Predictions, classes: list[str]
) -> None:
    names = {sources.NO_LABEL: ""} | dict(enumerate(map(_as_text, classes)))
    columns = (predictions.labels, predictions.classes, predictions.confidences)
    rows = zip(images, *(column.tolist() for column in columns), strict=False)  # limit_test_batches
    with (
        written_whole(out) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(["image", "label", "prediction", "probability"])
        for image, label, said, probability in rows:
            table.writerow([_as_text(image), names[label], names[said], f"{probability:.4f}"])


def main(
    run: Path,
    data: Path | None,
    labels: Path | None,
    out: Path | None,
    data_dir: Path | None,
    cache_dir: Path | None,
    trust: bool,
) -> None:
    """
    Args:
        data: other images: a folder, or an .npy, .npz, .csv or .parquet file
        labels: an .npy file with the labels for an .npy file of images
        out: a .csv file to write each image's prediction to
        data_dir: where the run's own data is now, if it has moved
    """
    if (data and data_dir) or (labels and not data):
        raise ValueError("Give --data, perhaps with --labels, or --data-dir.")
    finished = FinishedRun(run, trust=trust)
    other = OtherData(open_source(finished, data, labels), finished) if data else None
    classifier, module = evaluate_run(finished, data_dir, cache_dir, other)
    print(summary(classifier.scores))
    if out:
        ((split, predictions),) = classifier.predictions.items()
        write_predictions(out, _image_names(module, split), predictions, finished.classes)
