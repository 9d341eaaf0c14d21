"""One Hydra job: its folder, a resume, and what a failure means for a run and for a sweep."""

import gc
import json
import logging
import shutil
import signal
import sys
import time
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import torch
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from lightning.pytorch.utilities.exceptions import SIGTERMException
from omegaconf import DictConfig

from whitelight.datamodules import sources
from whitelight.datamodules.loading.saved_state import check_resumable
from whitelight.datamodules.storage import write_text, written_whole

from ..build.data import build_source, skip_second_whitening
from ..config.composing import resolve
from ..config.overrides import keys_of
from ..config.settings import Settings
from ..runs.checkpoints import (
    LAST,
    check_harmless,
    find_checkpoint,
    read_checkpoint,
    stored_settings,
)
from .ranks import is_first_rank, run_on_all_ranks
from .train_and_test import Metrics, summary

log = logging.getLogger("whitelight")

JOB_VERSION = 1


def run_job(config: DictConfig) -> float | None:
    """Returns the validation accuracy. In a sweep a failure is recorded, and scores 0."""
    hydra = HydraConfig.get()
    folder, overrides = Path(hydra.runtime.output_dir), list(hydra.overrides.task)
    sweeping = hydra.mode == RunMode.MULTIRUN
    record = {
        "version": JOB_VERSION,
        "overrides": overrides,
        "order": [hydra.job.num if sweeping else 0, time.time()],
    }
    try:
        metrics = _run(resolve(config, overrides), folder, overrides, record, sweeping=sweeping)
    except SIGTERMException:  # Lightning would exit with 0, as if the run had finished
        sys.exit(128 + signal.SIGTERM)
    except Exception as error:
        expected = isinstance(error, ValueError)
        write_text(folder / "job.json", json.dumps(record | {"error": str(error) or repr(error)}))
        if not sweeping:
            raise
        log.error("Error: %s", error, exc_info=not expected)
        return 0.0
    finally:
        if sweeping:
            gc.collect()
            torch.cuda.empty_cache()
    if metrics:
        log.info("%s\n%-21s%s", summary(metrics), "files", folder)
    return metrics.get("val_accuracy") if metrics else None


def _run(
    settings: Settings, folder: Path, overrides: list[str], record: object, *, sweeping: bool
) -> Metrics | None:
    if settings.resume:
        settings = _resumed(settings, overrides)
    source = _shared_source(json.dumps(settings.data)) if sweeping else build_source(settings)
    skip_second_whitening(settings, source, overrides)

    config, results = yaml.safe_dump(settings.as_dict(), sort_keys=False), folder / "metrics.json"
    if sweeping and results.exists() and (folder / "config.yaml").read_text("utf-8") == config:
        log.info("This job has finished before.")
        metrics: Metrics = json.loads(results.read_bytes())
        return metrics
    if is_first_rank():
        resumed = settings.resume and find_checkpoint(settings.resume)
        if not (folder / LAST).exists():  # else it stays until this run replaces the checkpoint
            write_text(folder / "config.yaml", config)
        elif not (resumed and resumed.samefile(folder / LAST)):
            _keep_earlier_run(folder)
        write_text(folder / "job.json", json.dumps(record))
    return run_on_all_ranks(settings, folder, source)


def _keep_earlier_run(folder: Path) -> None:
    saved_at = datetime.fromtimestamp((folder / LAST).stat().st_mtime)
    copy = folder / "earlier" / f"{saved_at:%Y-%m-%d-%H-%M-%S.%f}"
    for name in (LAST, "config.yaml", "metrics.json", "metrics.csv"):
        if (folder / name).exists() and not (copy / name).exists():
            with written_whole(copy / name) as partial:
                shutil.copy(folder / name, partial)
    log.info("The run that was in this folder is kept in %s", copy)


@lru_cache(maxsize=1)
def _shared_source(data: str) -> sources.Source:
    """A sweep's jobs decode the data once."""
    return build_source(Settings(data=json.loads(data)))


def _own_settings(saved: Settings, settings: Settings, keys: set[str]) -> Settings:
    """`saved`, with this command's paths and the `trainer.*` that it overrides."""
    overridden = {key.split(".")[1] for key in keys if key.startswith("trainer.")}
    trainer = {key: value for key, value in saved.trainer.items() if key not in overridden}
    trainer |= {key: value for key, value in settings.trainer.items() if key in overridden}
    merged = replace(saved, resume=settings.resume, cache_dir=settings.cache_dir, trainer=trainer)
    # What this command's own config says too needs no trust.
    added = {k: v for k, v in merged.as_dict().items() if v != getattr(settings, k)}
    added["trainer"] = [v for key, v in trainer.items() if v != settings.trainer.get(key)]
    check_harmless(added, remedy="repeat the run's overrides")
    return merged


def _resumed(settings: Settings, overrides: list[str]) -> Settings:
    """The run's own settings, if the overrides only say how to go on. Else both must agree."""
    assert settings.resume
    saved = stored_settings(read_checkpoint(settings.resume))
    keys = set(keys_of(overrides))
    if all(key in ("resume", "cache_dir") or key.startswith("trainer.") for key in keys):
        return _own_settings(saved, settings, keys)
    # The DataModule compares the data and the steps itself.
    training = ("model", "optimizer", "schedule", "label_smoothing", "resize", "average_weights")
    try:
        check_resumable({key: saved.as_dict()[key] for key in training}, settings.as_dict())
    except ValueError as error:
        raise ValueError(f"{error} Beside new overrides, repeat the run's own.") from error
    if settings.memory_format == "auto":
        settings.memory_format = saved.memory_format
    return settings
