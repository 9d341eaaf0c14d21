"""Starting one process for each device, unless torchrun or srun already has."""

import logging
import signal
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import torch
import torch.distributed as dist

from whitelight.datamodules import sources

from ..build.cluster import launched_ranks
from ..build.devices import count_devices, count_ranks
from ..config.settings import Settings
from ..runs.folder import Job, Metrics
from ..startup import TERMINATED, exiting_on_sigterm, tolerate_any_terminal
from .train_and_test import run


def run_on_all_ranks(
    settings: Settings, folder: Path, source: sources.Source, job: Job
) -> Metrics | None:
    """Returns the metrics on rank 0, and None on the others."""
    ranks, devices, launched = count_ranks(settings), count_devices(settings), launched_ranks()
    if launched not in (None, ranks):
        raise ValueError(
            f"{launched} processes were started, but trainer.devices × trainer.num_nodes is "
            f"{ranks}. Start one for each device, or set those two to match."
        )
    if launched or ranks == 1:
        return run(settings, folder, source, job)
    if ranks > devices:
        raise ValueError("trainer.num_nodes is above 1: start each node with torchrun or srun.")
    return _launch(devices, settings, folder, job)


def _launch(devices: int, settings: Settings, folder: Path, job: Job) -> Metrics:
    """Lightning's own launcher repeats the command line, which would repeat a whole sweep."""
    # Importing these logs a warning on macOS and Windows.
    from torch.distributed.elastic.multiprocessing import SignalException  # noqa: PLC0415
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError  # noqa: PLC0415
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch  # noqa: PLC0415

    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=devices,
        run_id=uuid.uuid4().hex,
        rdzv_backend="c10d",
        rdzv_endpoint="localhost:0",
        local_addr="localhost",
        max_restarts=0,
    )
    threads = max(1, torch.get_num_threads() // devices)
    for name in ("torch.distributed.elastic", "torch.multiprocessing.spawn"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # the error below says it all
    with ExitStack() as afterwards:
        for number in (signal.SIGTERM, signal.SIGINT):  # the launcher leaves its own handlers
            afterwards.callback(signal.signal, number, signal.getsignal(number))
        try:
            metrics: Metrics = elastic_launch(config, _run_rank)(settings, folder, job, threads)[0]
        except SignalException as error:  # the job was stopped, and hasn't failed
            sys.exit(128 + error.sigval)
        except ChildFailedError as error:
            rank, failure = error.get_first_failure()
            if failure.exitcode in (TERMINATED, -signal.SIGTERM):
                sys.exit(TERMINATED)
            message = failure.message
            cause = message["message"] if isinstance(message, dict) else message
            raise ValueError(f"Rank {rank} failed: {cause}") from error
    return metrics


def _run_rank(settings: Settings, folder: Path, job: Job, threads: int) -> Metrics | None:
    torch.set_num_threads(threads)
    tolerate_any_terminal()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("whitelight").setLevel(logging.INFO)
    with exiting_on_sigterm():
        metrics = run(settings, folder, None, job)
    dist.destroy_process_group()
    return metrics
