"""Writing a run's checkpoint, and reading one without running anything that is in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml
from hydra.utils import get_object
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from whitelight.datamodules.files import write_text, written_whole

from .settings import Settings

FORMAT_VERSION = 1
LAST = Path("checkpoints", "last.ckpt")
# A stored config names classes to build. It may name these, and others only if the user trusts it.
HARMLESS = (
    "whitelight.datamodules.sources.",
    "whitelight.datamodules.steps.",
    "whitelight.datamodules.transforms.extras",
    "torchvision.transforms.",
    "torch.optim.",
    "whitelight.models.",
    "lightning.pytorch.loggers.csv_logs",
    "lightning.pytorch.loggers.tensorboard",
)

Checkpoint = dict[str, Any]


class WholeFileIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        with written_whole(Path(path)) as partial:
            torch.save(checkpoint, partial)


class KeepLast(Callback):
    """Saves `checkpoints/last.ckpt` after each epoch, and every `checkpoint_steps` within one."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.config = yaml.safe_dump(settings, sort_keys=False)
        self.enabled = settings["trainer"].get("enable_checkpointing", True)
        self.saved_step = -1

    def save(self, trainer: Trainer) -> None:
        if self.saved_step < 0 and trainer.is_global_zero:  # the folder may hold an earlier run
            (self.folder / "metrics.json").unlink(missing_ok=True)
            write_text(self.folder / "config.yaml", self.config)
        trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        self.saved_step = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, out: Any, batch: Any, index: int
    ) -> None:
        stepped = (index + 1) % trainer.accumulate_grad_batches == 0
        due = stepped and trainer.global_step % self.settings["checkpoint_steps"] == 0
        if self.enabled and due and index + 1 < trainer.num_training_batches:
            self.save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self.enabled:
            self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        shape = trainer.datamodule.shape  # type: ignore[attr-defined]
        stored = {"version": FORMAT_VERSION, "settings": self.settings, "shape": list(shape)}
        checkpoint["whitelight"] = stored


def find_checkpoint(run: str | Path) -> Path:
    """`run` is a checkpoint, or a run's folder."""
    run = Path(run).expanduser()
    path = run / LAST if run.is_dir() else run
    if not path.is_file():
        raise ValueError(f"There is no checkpoint at {path}.")
    return path


def read_checkpoint(run: str | Path) -> Checkpoint:
    path = find_checkpoint(run)
    try:
        checkpoint: Checkpoint = torch.load(path, "cpu", weights_only=True)
        version = checkpoint["whitelight"]["version"]
    except Exception as error:  # zipfile, pickle and torch have many kinds
        raise ValueError(f"{path} is damaged, or not a checkpoint of whitelight's.") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer whitelight. Upgrade to load it.")
    return checkpoint


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, str) and "${" in value:
        yield value  # an interpolation, which could stand for any target
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _targets(item)


def _is_harmless(target: str) -> bool:
    packages = (
        "whitelight.datamodules.",
        "whitelight.models.",
        "torchvision.transforms.",
        "torch.optim.",
        "lightning.pytorch.loggers.",
    )
    if not target.startswith(packages) or "._" in target:
        return False
    try:
        built = get_object(target)
    except ImportError:
        return False
    home = getattr(built, "__module__", "")
    return home.startswith(HARMLESS) and (isinstance(built, type) or ".models.networks." in home)


def stored_settings(checkpoint: Checkpoint, *, trust: bool, remedy: str) -> Settings:
    settings: Settings = checkpoint["whitelight"]["settings"]
    foreign = [] if trust else [target for target in _targets(settings) if not _is_harmless(target)]
    if foreign:
        raise ValueError(
            f"This checkpoint's config would run {foreign[0]}. If you trust it, {remedy}."
        )
    return settings
