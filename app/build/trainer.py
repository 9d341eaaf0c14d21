"""From the settings to Lightning's Trainer."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from whitelight.datamodules.storage import written_whole

from ..config.settings import Settings, blamed_on
from .classifier import classifier_callbacks
from .devices import pick_device, pick_precision
from .memory_format import ChooseFormat


class WholeFileIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with written_whole(Path(path)) as partial:
            torch.save(checkpoint, partial)


def quiet_libraries() -> None:
    """Hide what the libraries say on every run, and that no user can act on."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime"
    warnings.filterwarnings("ignore", r".*LeafSpec.* is deprecated")
    warnings.filterwarnings("ignore", r".*WeightAveraging callback with a model that overrides")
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
    ours = [ChooseFormat(settings), *classifier_callbacks(settings)]
    logger = False
    if folder and settings.logger:
        with blamed_on("logger"):
            logger = instantiate(settings.logger, save_dir=str(folder), _convert_="all")
    with blamed_on("trainer"):
        options = instantiate(options, _convert_="all")
        options |= {
            "accelerator": device.type,
            "precision": pick_precision(settings),
            "callbacks": [*ours, *options.get("callbacks", []), *last],
            "plugins": [WholeFileIO(), *options.get("plugins", [])],
            "enable_progress_bar": False,  # ours take the place of these two
            "enable_checkpointing": False,
        }
        return Trainer(logger=logger, default_root_dir=folder, **options)
