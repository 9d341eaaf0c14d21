"""One run, on one rank: train, evaluate, and write the run's folder."""

import json
import logging
import time
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any

from lightning.pytorch import Trainer

from whitelight.datamodules import ImageDataModule, sources
from whitelight.datamodules.storage import write_text
from whitelight.models import Classifier, NothingToTrainError

from ..build.classifier import build_classifier
from ..build.data import build_data, build_source, check_classes
from ..build.trainer import build_trainer, quiet_libraries
from ..config.settings import Settings
from ..runs.checkpoints import find_checkpoint
from .checkpointing import KeepLast
from .progress import Progress

log = logging.getLogger("whitelight")

METRICS_VERSION = 1
Metrics = dict[str, Any]


def describe(data: ImageDataModule) -> str:
    """One line, which shows at a glance if the data was read as something else."""
    channels, height, width = data.source.load().splits["train"].images.shape[1:]
    counts = ", ".join(f"{count:,} {split}" for split, count in data.sizes.items())
    classes = shorten(", ".join(data.classes), 60, placeholder=" …")
    return (
        f"{counts} images of {height}×{width}×{channels} in {len(data.classes)} classes: {classes}"
    )


def evaluate(
    trainer: Trainer, classifier: Classifier, data: ImageDataModule, *, validate: bool
) -> None:
    if validate and "val" in data.sizes and trainer.limit_val_batches:
        trainer.validate(classifier, datamodule=data, verbose=False)
    if "test" in data.sizes:
        trainer.test(classifier, datamodule=data, verbose=False)


def run(settings: Settings, folder: Path, source: sources.Source | None = None) -> Metrics | None:
    """Returns the metrics on rank 0, and None on the others."""
    quiet_libraries()
    started = time.perf_counter()
    classifier, keep_last = build_classifier(settings), KeepLast(settings, folder)
    progress = Progress(visible=settings.trainer.get("enable_progress_bar", True))
    trainer = build_trainer(settings, folder, [progress, keep_last])
    data = build_data(ImageDataModule, settings, source or build_source(settings))
    check_classes(data.source.load())
    if trainer.is_global_zero:
        log.info(describe(data))
    if "val" not in data.sizes:
        trainer.limit_val_batches = 0

    resume = settings.resume and find_checkpoint(settings.resume)
    with suppress(NothingToTrainError):
        trainer.fit(classifier, datamodule=data, ckpt_path=resume, weights_only=True)
    if keep_last.saved_step != trainer.global_step:
        keep_last.save(trainer)
    evaluate(trainer, classifier, data, validate=progress.validated_step != trainer.global_step)
    if not trainer.is_global_zero:
        return None

    metrics = {
        "version": METRICS_VERSION,
        **classifier.scores,
        "train_count": data.sizes["train"],
        "seconds": time.perf_counter() - started,
        "device": trainer.strategy.root_device.type,
        "precision": trainer.precision,
        "memory_format": settings.memory_format,
        "val_curve": progress.curve,
    }
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    return metrics


def summary(metrics: Metrics) -> str:
    lines = {}
    for split, label in (("val", "validation accuracy"), ("test", "test accuracy")):
        if f"{split}_accuracy" in metrics:
            lines[label] = (
                f"{metrics[f'{split}_accuracy']:.2%} of {metrics[f'{split}_count']:,} images"
            )
    lines.setdefault("test accuracy", "none: the data has no test split")
    if "test_accuracy_tta" in metrics:
        lines["  augmented (TTA)"] = f"{metrics['test_accuracy_tta']:.2%}"
    if "seconds" in metrics:
        setting = ", ".join(metrics[key] for key in ("device", "precision", "memory_format"))
        lines["time"] = f"{metrics['seconds']:.1f} s ({setting})"
    return "\n".join(f"{label:<21}{text}" for label, text in lines.items())
