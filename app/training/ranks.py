"""Starting one process for each device, unless torchrun or Slurm already has."""

import logging
import os
import uuid
from pathlib import Path

import torch
import torch.distributed as dist
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from whitelight.datamodules import sources

from ..build.devices import count_devices
from ..build.trainer import quiet_libraries
from ..config.settings import Settings
from .train_and_test import Metrics, run


def is_first_rank() -> bool:
    return os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0"


def _run_rank(settings: Settings, folder: Path, threads: int) -> Metrics | None:
    torch.set_num_threads(threads)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("whitelight").setLevel(logging.INFO)
    metrics = run(settings, folder)
    dist.destroy_process_group()
    return metrics


def run_on_all_ranks(settings: Settings, folder: Path, source: sources.Source) -> Metrics | None:
    """Lightning's own launcher repeats the command line, which would repeat a whole sweep."""
    quiet_libraries()
    devices, nodes = count_devices(settings), settings.trainer.get("num_nodes", 1)
    launched = TorchElasticEnvironment.detect() or SLURMEnvironment.detect()
    if launched or devices * nodes == 1:
        return run(settings, folder, source)
    if nodes > 1:
        raise ValueError("trainer.num_nodes is above 1: start each node with torchrun or srun.")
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
    try:
        metrics: Metrics = elastic_launch(config, _run_rank)(settings, folder, threads)[0]
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        message = failure.message
        cause = message["message"] if isinstance(message, dict) else message
        raise ValueError(f"Rank {rank} failed: {cause}") from error
    return metrics
