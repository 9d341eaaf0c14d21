"""Evaluate a finished run again, on one device of this machine, with the run's own statistics."""

from dataclasses import replace
from pathlib import Path

from whitelight.datamodules import ImageDataModule

from ..build.classifier import build_classifier
from ..build.data import build_data, build_source
from ..build.trainer import build_trainer, quiet_libraries
from ..runs.finished import FinishedRun
from ..training.train_and_test import Metrics, evaluate, summary


def scores(
    run: FinishedRun, data_dir: Path | None = None, cache_dir: Path | None = None
) -> Metrics:
    quiet_libraries()
    options = run.settings.trainer.items()
    kept = {key: value for key, value in options if key.startswith(("limit_", "precision"))}
    data_options = dict(run.settings.data)
    for key in data_options.keys() & {"path", "root"}:
        data_options[key] = str(data_dir or data_options[key])
    settings = replace(
        run.settings,
        data=data_options,
        trainer=kept | {"devices": 1},
        average_weights=0,
        cache_dir=str(cache_dir) if cache_dir else None,
    )
    data = build_data(ImageDataModule, settings, build_source(settings))
    if data.classes != run.classes:
        raise ValueError(f"The run's classes are {run.classes}, but the data's are {data.classes}.")
    data.load_state_dict(run.data_state)
    classifier = build_classifier(settings)
    classifier.build(run.input_shape, len(run.classes))
    classifier.load_state_dict(run.weights)
    evaluate(build_trainer(settings), classifier, data, validate="test" not in data.sizes)
    return classifier.scores


def main(run: Path, data_dir: Path | None, cache_dir: Path | None, trust: bool) -> None:
    """
    Args:
        data_dir: where the data is now, if it has moved
    """
    print(summary(scores(FinishedRun(run, trust=trust), data_dir, cache_dir)))
