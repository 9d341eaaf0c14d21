"""Evaluate a finished run again, on one device of this machine, with the run's own statistics."""

from pathlib import Path

from whitelight.datamodules import ImageDataModule

from ..build.data import build_data, build_source
from ..build.trainer import build_classifier, build_trainer, quiet_libraries
from ..runs.finished import FinishedRun
from ..training.train_and_test import Metrics, evaluate, summary


def scores(
    run: FinishedRun, data_dir: Path | None = None, cache_dir: Path | None = None
) -> Metrics:
    quiet_libraries()
    options = run.settings["trainer"].items()
    kept = {key: value for key, value in options if key.startswith(("limit_", "precision"))}
    settings = {**run.settings, "trainer": kept, "average_weights": 0, "cache_dir": cache_dir}
    for key in settings["data"].keys() & {"path", "root"}:
        settings["data"] = settings["data"] | {key: str(data_dir or settings["data"][key])}
    data = build_data(ImageDataModule, settings, build_source(settings))
    if data.classes != run.classes:
        raise ValueError(f"The run's classes are {run.classes}, but the data's are {data.classes}.")
    data.load_state_dict(run.data_state)
    classifier = build_classifier(settings)
    classifier.build(run.input_shape, len(run.classes))
    classifier.load_state_dict(run.weights)
    evaluate(build_trainer(settings, None), classifier, data, validate="test" not in data.sizes)
    return classifier.scores


def main(run: Path, data_dir: Path | None, cache_dir: Path | None, trust: bool) -> None:
    print(summary(scores(FinishedRun(run, trust=trust), data_dir, cache_dir)))
