"""One run, on one rank: train, evaluate, and fill the run's folder."""

import logging
from pathlib import Path
from textwrap import shorten
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback

from whitelight.datamodules import ImageDataModule, sources
from whitelight.models import Classifier, NothingToTrainError

from ..build.classifier import build_classifier
from ..build.data import build_data, build_source, check_classes
from ..build.trainer import build_trainer, quiet_libraries
from ..config.settings import Settings
from ..runs.checkpoints import last_checkpoint
from ..runs.folder import Job, Metrics, RunFolder
from ..startup import printable
from .checkpointing import KeepBest, KeepLast, ResumeEarlyStopping
from .logbook import LogLearningRate, log_result, open_loggers
from .progress import Progress
from .result import class_accuracies, draw_result

log = logging.getLogger("whitelight")


def run(
    settings: Settings, path: Path, source: sources.Source | None = None, job: Job | None = None
) -> Metrics | None:
    """Returns the metrics on rank 0, and None on the others."""
    quiet_libraries()
    folder, job = RunFolder(path), job or Job(config=settings.as_dict())
    resumed = last_checkpoint(settings.resume) if settings.resume else None
    in_place = resumed is not None and folder.holds(resumed)

    def go_on(trainer: Trainer, *_: Any) -> None:
        """Not before the checkpoint is accepted, so that a refusal changes nothing."""
        if resumed and in_place and trainer.is_global_zero:
            folder.go_on(job, resumed)

    progress = Progress(visible=settings.trainer.get("enable_progress_bar", True))
    keep_last = KeepLast(settings, folder)
    keep_best = KeepBest(folder, resumed) if settings.checkpoint == "best" else None
    callbacks = [LambdaCallback(on_fit_start=go_on), ResumeEarlyStopping(), LogLearningRate()]
    callbacks += filter(None, [progress, keep_best, keep_last])
    classifier, trainer = build_classifier(settings), build_trainer(settings, path, callbacks)
    data = build_data(ImageDataModule, settings, source or build_source(settings))
    check_classes(data.source.load())
    _check_validation(trainer, data, settings)
    if trainer.is_global_zero:
        if not in_place:
            folder.start(job)
        log.info(describe(data))

    with open_loggers(trainer, settings, folder):
        trainer.ckpt_path = resumed  # `fit` would set it only after the network is built
        try:
            trainer.fit(classifier, datamodule=data, weights_only=True)
        except NothingToTrainError:
            go_on(trainer)
        trainer.ckpt_path = None
        keep_last.save(trainer)
        validated = progress.validated_step == trainer.global_step
        if keep_best:
            validated = _take_best(trainer, classifier, data, keep_best, validated=validated)
        evaluate(trainer, classifier, data, validate=not validated)
        if not trainer.is_global_zero:
            return None

        metrics = {
            **classifier.scores,
            **class_accuracies(classifier, data.classes),
            **({"best_epoch": keep_best.best["epoch"]} if keep_best else {}),
            "train_count": data.sizes["train"],
            "seconds": progress.seconds(),
            "device": trainer.strategy.root_device.type,
            "precision": trainer.precision,
            "memory_format": settings.memory_format,
            "val_curve": progress.curve,
        }
        log_result(trainer, settings, metrics)
        if settings.draw_result:
            draw_result(folder.picture, classifier, data, progress.curve)
        folder.finish(metrics)
    return metrics


def _check_validation(trainer: Trainer, data: ImageDataModule, settings: Settings) -> None:
    """Refuse what would wait for a validation score that never comes."""
    if "val" not in data.sizes:
        trainer.limit_val_batches = 0
    own = data.source.load().splits.get("val")
    if trainer.limit_val_batches and (own is None or (own.hard_labels != sources.NO_LABEL).any()):
        return
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    needs = [
        type(c).__name__ for c in callbacks if str(getattr(c, "monitor", "")).startswith("val")
    ]
    if needs := ["checkpoint=best"] * (settings.checkpoint == "best") + needs:
        raise ValueError(
            f"{needs[0]} needs labelled validation images, and this run has none: set val_size."
        )


def _take_best(
    trainer: Trainer,
    classifier: Classifier,
    data: ImageDataModule,
    keep_best: KeepBest,
    *,
    validated: bool,
) -> bool:
    """Give the classifier its best weights. Returns whether its validation scores are theirs."""
    if not validated:
        trainer.validate(classifier, datamodule=data, verbose=False)
        keep_best.consider(trainer, classifier.scores["val_accuracy"], trainer.current_epoch)
    if keep_best.best["step"] == trainer.global_step:
        return True
    keep_best.load_into(classifier, trainer)
    return False


def evaluate(
    trainer: Trainer, classifier: Classifier, data: ImageDataModule, *, validate: bool
) -> None:
    if validate and "val" in data.sizes and trainer.limit_val_batches:
        trainer.validate(classifier, datamodule=data, verbose=False)
    if "test" in data.sizes:
        trainer.test(classifier, datamodule=data, verbose=False)


def describe(data: ImageDataModule) -> str:
    """One line, which shows at a glance if the data was read as something else."""
    channels, height, width = data.source.load().splits["train"].images.shape[1:]
    counts = ", ".join(f"{count:,} {split}" for split, count in data.sizes.items())
    classes = shorten(printable(", ".join(data.classes)), 60, placeholder=" …")
    return (
        f"{counts} images of {height}×{width}×{channels} in {len(data.classes)} classes: {classes}"
    )


def summary(metrics: Metrics) -> str:
    lines = {}
    if "best_epoch" in metrics:
        lines["best epoch"] = str(metrics["best_epoch"])
    for split, label in (("val", "validation accuracy"), ("test", "test accuracy")):
        if f"{split}_accuracy" in metrics:
            accuracy, count = metrics[f"{split}_accuracy"], metrics[f"{split}_count"]
            lines[label] = f"{accuracy:.2%} of {count:,} images"
        elif f"{split}_count" in metrics:
            lines[label] = "none: these images have no labels"
    lines.setdefault("test accuracy", "none: the data has no test split, or the test was off")
    if "test_accuracy_tta" in metrics:
        lines["  augmented (TTA)"] = f"{metrics['test_accuracy_tta']:.2%}"
    if "seconds" in metrics:
        setting = ", ".join(metrics[key] for key in ("device", "precision", "memory_format"))
        lines["time"] = f"{metrics['seconds']:.1f} s ({setting})"
    return "\n".join(f"{label:<21}{text}" for label, text in lines.items())
