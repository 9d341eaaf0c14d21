"""One Hydra job: its folder, a resume, and what a failure means for a run and for a sweep."""

import gc
import json
import logging
import os
import signal
import sys
import time
from functools import lru_cache
from pathlib import Path

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from lightning.pytorch.utilities.exceptions import SIGTERMException
from omegaconf import DictConfig

from whitelight.datamodules import sources
from whitelight.datamodules.files import write_text
from whitelight.datamodules.saved_state import check_resumable

from .build import build_source, skip_second_whitening
from .checkpoints import LAST, check_harmless, read_checkpoint
from .ranks import is_first_rank, run_on_all_ranks
from .run import Metrics, summary
from .settings import Settings, as_yaml, keys_of, resolve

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
        expected = isinstance(error, ValueError) and not os.environ.get("HYDRA_FULL_ERROR")
        write_text(folder / "job.json", json.dumps(record | {"error": str(error) or repr(error)}))
        if not sweeping:
            raise SystemExit(f"Error: {error}") if expected else error  # noqa: B904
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
    if settings["resume"]:
        settings = _resumed(settings, overrides)
    source = _shared_source(json.dumps(settings["data"])) if sweeping else build_source(settings)
    skip_second_whitening(settings, source, overrides)

    config, results = as_yaml(settings), folder / "metrics.json"
    if sweeping and results.exists() and (folder / "config.yaml").read_text("utf-8") == config:
        log.info("This job has finished before.")
        metrics: Metrics = json.loads(results.read_bytes())
        return metrics
    if is_first_rank():
        if not (folder / LAST).exists():  # else it stays until this run replaces the checkpoint
            write_text(folder / "config.yaml", config)
        write_text(folder / "job.json", json.dumps(record))
    return run_on_all_ranks(settings, folder, source)


@lru_cache(maxsize=1)
def _shared_source(data: str) -> sources.Source:
    """A sweep's jobs decode the data once."""
    return build_source({"data": json.loads(data)})


def _resumed(settings: Settings, overrides: list[str]) -> Settings:
    """`resume=` alone takes the run's own settings. Any others must agree with them."""
    saved: Settings = read_checkpoint(settings["resume"])["whitelight"]["settings"]
    if set(keys_of(overrides)) <= {"resume", "cache_dir"}:
        check_harmless(saved, remedy="repeat the run's overrides")
        return saved | {key: settings[key] for key in ("resume", "cache_dir")}
    # The DataModule compares the data and the steps itself.
    training = ("model", "optimizer", "schedule", "label_smoothing", "resize", "average_weights")
    check_resumable({key: saved[key] for key in training}, settings)
    if settings["memory_format"] == "auto":
        settings["memory_format"] = saved["memory_format"]
    return settings
