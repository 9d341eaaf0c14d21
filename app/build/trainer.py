"""From the settings to Lightning's Trainer."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import TorchCheckpointIO

from whitelight.datamodules.storage import written_whole

from ..config.settings import Settings, blamed_on
from .classifier import classifier_callbacks
from .devices import check_cuda_build, cluster_environment, pick_device, pick_precision
from .memory_format import ChooseFormat

# The argument by which each tracker names a run.
RUN_NAME_KEYS = {"WandbLogger": "name", "MLFlowLogger": "run_name"}


class WholeFileIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with written_whole(Path(path)) as partial:
            torch.save(move_data_to_device(checkpoint, "cpu"), partial)  # so it loads anywhere


def quiet_libraries() -> None:
    """Hide what the libraries say on every run, and that no user can act on."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime"
    warnings.filterwarnings("ignore", r".*LeafSpec.* is deprecated")
    warnings.filterwarnings("ignore", r"Checkpoint directory .* exists and is not empty")
    warnings.filterwarnings("ignore", r"Experiment logs directory .* exists and is not empty")
    warnings.filterwarnings("ignore", r"The `srun` command is available")


def build_trainer(
    settings: Settings, folder: Path | None = None, last: Sequence[Callback] = ()
) -> Trainer:
    """With no `folder`, the Trainer writes nothing. The `last` callbacks run after all others."""
    options = dict(settings.trainer)
    device = pick_device(settings)
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # the whitening keeps full precision regardless
    # Both are process-wide, so a sweep's job must always set them.
    deterministic = options.setdefault("deterministic", False)
    if options.get("benchmark") is None:
        options["benchmark"] = not deterministic
    logger = _build_logger(settings, folder) if folder and settings.logger else False
    theirs = _build_callbacks(settings) if folder else []
    with blamed_on("trainer"):
        options = instantiate(options, _convert_="all")
        theirs += options.get("callbacks", [])
        plugins = [WholeFileIO(), *options.get("plugins", [])]
        if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            plugins.append(cluster_environment())
        options |= {
            "accelerator": device.type,
            "precision": pick_precision(settings),
            "callbacks": [ChooseFormat(settings), *classifier_callbacks(settings), *theirs, *last],
            "plugins": plugins,
            "enable_progress_bar": False,  # ours takes its place
            # If true without such a callback, Lightning would add one.
            "enable_checkpointing": any(
                isinstance(callback, Checkpoint) for callback in [*theirs, *last]
            ),
        }
        trainer = Trainer(logger=logger, default_root_dir=folder, **options)
    if device.type == "cuda":
        check_cuda_build(trainer.strategy.root_device)
    # Lightning's handlers call collectives and save in the middle of a step. The job has its own.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    for number, callback in enumerate(theirs):
        if isinstance(callback, EarlyStopping) and callback.monitor.startswith("val"):
            # At an epoch's end it would fail, if `max_steps` has cut that short of its validation.
            callback._check_on_train_epoch_end = False
        if folder and isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            # Apart from last.ckpt and best.ckpt, and from each other.
            name = [*settings.callbacks, *map(str, range(len(theirs)))][number]
            callback.dirpath = str((folder / "checkpoints" / name).resolve())
    return trainer


def _build_logger(settings: Settings, folder: Path) -> Logger:
    options = dict(settings.logger)
    if key := RUN_NAME_KEYS.get(str(options.get("_target_")).rpartition(".")[2]):
        options[key] = options.get(key) or folder.name
    with blamed_on("logger"):
        logger: Logger = instantiate(options, save_dir=str(folder), _convert_="all")
    return logger


def _build_callbacks(settings: Settings) -> list[Callback]:
    callbacks = []
    for name, options in settings.callbacks.items():
        with blamed_on(f"callbacks.{name}"):
            callback = instantiate(options, _convert_="all") if isinstance(options, dict) else None
            if not isinstance(callback, Callback):
                raise ValueError("its _target_ must be a Callback of lightning.pytorch.")
        callbacks.append(callback)
    return callbacks
