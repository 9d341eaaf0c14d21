"""One Hydra job: whether it starts, goes on or is done, and what a failure means for a sweep."""

import gc
import json
import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from whitelight.datamodules import sources
from whitelight.datamodules.loading import BatchServer

from ..build.cluster import is_first_rank, is_requeued, requeuing_on_signal
from ..build.data import build_source, suit_data
from ..build.trainer import quiet_libraries
from ..config.composing import resolve
from ..config.settings import Settings
from ..runs.checkpoints import last_checkpoint, read_checkpoint, stored_settings
from ..runs.folder import Job, Metrics, RunFolder
from ..runs.resuming import resumed_settings
from ..startup import exiting_on_sigterm, tolerate_any_terminal
from .ranks import run_on_all_ranks
from .train_and_test import summary

log = logging.getLogger("whitelight")


def run_job(config: DictConfig) -> float | None:
    """Returns the validation accuracy. In a sweep a failure is recorded, and scores 0."""
    tolerate_any_terminal()  # a launcher's worker hasn't passed through `main`
    quiet_libraries()
    hydra = HydraConfig.get()
    sweeping = hydra.mode == RunMode.MULTIRUN
    folder, job = RunFolder(Path(hydra.runtime.output_dir)), Job(list(hydra.overrides.task))
    job.order[0] = hydra.job.num if sweeping else 0
    if job.order[0] == 0:
        _shared_source.cache_clear()
    owning = folder.locked() if is_first_rank() else nullcontext()
    try:
        with exiting_on_sigterm(), requeuing_on_signal(), owning:
            metrics = _run_or_record_failure(config, folder, job, sweeping=sweeping)
    except Exception as error:
        if not sweeping:
            raise
        log.error("Error: %s", error, exc_info=not isinstance(error, ValueError))
        return 0.0
    finally:
        if sweeping:
            gc.collect()
            torch.cuda.empty_cache()
    if metrics:
        log.info("%s\n%-21s%s", summary(metrics), "files", folder.path)
    return metrics.get("val_accuracy") if metrics else None


def _run_or_record_failure(
    config: DictConfig, folder: RunFolder, job: Job, *, sweeping: bool
) -> Metrics | None:
    try:
        return _run(
            resolve(config, job.overrides), folder, job, restarted=sweeping or is_requeued()
        )
    except Exception as error:
        earlier = folder.job() if is_first_rank() else None
        if is_first_rank() and (earlier is None or earlier.order == job.order):
            folder.fail(job, error)
        elif earlier and sweeping:  # refused before it began, in the folder of its last attempt
            folder.fail(earlier, error)
        raise


def _run(settings: Settings, folder: RunFolder, job: Job, *, restarted: bool) -> Metrics | None:
    """A `restarted` job takes over what an earlier attempt at the same work has left."""
    if settings.resume:
        checkpoint = read_checkpoint(last_checkpoint(settings.resume))
        settings = resumed_settings(checkpoint, settings, job.overrides)
    job.config = settings.as_dict()  # for the record of a failure
    source, fingerprint = _shared_source(json.dumps(settings.data), settings.cache_dir)
    suit_data(settings, source, job.overrides)
    job.config = settings.as_dict()
    job.fingerprints = {json.dumps(settings.data): fingerprint} | _hashes_of_files(settings)

    if restarted and (earlier := folder.job()) and earlier.is_same_work(job):
        if metrics := folder.metrics():
            log.info("This job has finished before.")
            return metrics
        if folder.last.exists():
            log.info("This job goes on from its last checkpoint.")
            chosen = stored_settings(read_checkpoint(folder.last)).memory_format
            settings = replace(settings, resume=str(folder.last), memory_format=chosen)
    return run_on_all_ranks(settings, folder.path, source, job)


@lru_cache(maxsize=1)
def _shared_source(data: str, cache_dir: str | None) -> tuple[sources.Source, str]:
    """The source and the hash of its contents. A sweep's jobs decode and hash the data once."""
    source = build_source(Settings(data=json.loads(data)))
    return source, BatchServer(source, cache_dir=cache_dir).fingerprint


def _hashes_of_files(settings: Settings) -> dict[str, str]:
    """Of the files that steps read, such as a stored whitening."""
    hashes = {}
    for step in settings.preprocess.values():
        path = Path(str(step.get("path") or "")).expanduser() if isinstance(step, dict) else Path()
        if path.is_file():
            with path.open("rb") as file:
                hashes[str(path)] = file_digest(file, "sha256").hexdigest()
    return hashes
