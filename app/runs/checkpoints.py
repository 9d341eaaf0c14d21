"""Reading a run's checkpoint without running anything that is in it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object

from whitelight import datamodules
from whitelight.datamodules.storage import check_format_version

from ..config.settings import Settings
from .folder import RunFolder

FORMAT_VERSION = 2
# A stored config names classes to build. Unless the user trusts it, a name must lie in one of these
# packages, since finding it runs an import. And what it leads to must be defined in one of the
# modules beside that package, since a module also holds whatever it has imported.
HARMLESS = {
    "whitelight.datamodules.": ("sources.", "whitening.", "transforms.extras"),
    "whitelight.models.": ("",),
    "torchvision.transforms.": ("",),
    "torch.optim.": ("",),
    "lightning.pytorch.loggers.": ("csv_logs", "tensorboard"),
    "lightning.pytorch.callbacks.": ("early_stopping", "lr_monitor"),
}

Checkpoint = dict[str, Any]


def last_checkpoint(run: str | Path) -> Path:
    """The checkpoint `run`, or the last one of the run in that folder."""
    run = Path(run).expanduser()
    path = RunFolder(run).last if run.is_dir() else run
    if not path.is_file():
        raise ValueError(f"There is no checkpoint at {path}.")
    return path


def read_checkpoint(run: str | Path) -> Checkpoint:
    """The checkpoint `run`, or the one that the run in that folder was tested with."""
    run = Path(run).expanduser()
    path = last_checkpoint(RunFolder(run).tested_checkpoint() if run.is_dir() else run)
    try:
        checkpoint: Checkpoint = torch.load(path, "cpu", weights_only=True)
        version = checkpoint["whitelight"]["version"]
    except Exception as error:  # zipfile, pickle and torch have many kinds
        raise ValueError(
            f"{path} is damaged, or not a checkpoint of whitelight's. "
            "Give a run's folder, or a file of its checkpoints/."
        ) from error
    check_format_version(path, version, FORMAT_VERSION)
    return checkpoint


def stored_settings(checkpoint: Checkpoint) -> Settings:
    """The settings of the run that wrote it, as this release names them."""
    try:
        return Settings.from_dict(_renamed(checkpoint["whitelight"]["settings"]))
    except TypeError as error:
        raise ValueError(f"The checkpoint's settings are damaged: {error}") from error


def _renamed(value: Any) -> Any:
    """In version 1, the preprocessing steps also had names in a package `steps`."""
    if isinstance(value, dict):
        return {key: _renamed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"^(whitelight\.datamodules)\.steps(\.\w+)+$", r"\1\2", value)
    return value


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
    if not target.startswith(tuple(HARMLESS)) or "._" in target:
        return False
    try:
        built = get_object(target)
    except ImportError:
        return False
    if target.removeprefix("whitelight.datamodules.") in datamodules.__all__:
        return isinstance(built, type)
    homes = tuple(package + module for package in HARMLESS for module in HARMLESS[package])
    home = getattr(built, "__module__", "")
    return home.startswith(homes) and (isinstance(built, type) or ".models.networks." in home)


def check_harmless(settings: object, *, remedy: str) -> None:
    """Refuse stored settings, given as plain values, that would build a foreign class."""
    if foreign := [target for target in _targets(settings) if not _is_harmless(target)]:
        raise ValueError(
            f"This checkpoint's config would run {foreign[0]}. If you trust it, {remedy}."
        )
