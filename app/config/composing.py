"""A composed config as plain, checked values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException
from hydra.utils import to_absolute_path
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from whitelight.models.views import TTA_MODES

from .hydra_setup import prepare_hydra
from .overrides import for_hydra, keys_of

Settings = dict[str, Any]
Rule = tuple[Callable[[Any], bool], str]

COMPILE_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _whole(least: int, *others: object) -> Rule:
    return lambda v: (type(v) is int and v >= least) or v in others, f"an integer, {least} or more"


def _one_of(*choices: object) -> Rule:
    names = ", ".join(str(choice).lower() for choice in choices)
    typed = [(type(choice), choice) for choice in choices]  # so that 1 is not true
    return lambda value: (type(value), value) in typed, f"one of {names}"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


_SHARE: Rule = (lambda value: _is_number(value) and 0 <= value < 1, "a number from 0 to below 1")
_FLAG = _one_of(True, False)
_GROUP: Rule = (lambda value: isinstance(value, dict), "a group of settings")
_PATH: Rule = (lambda value: value is None or isinstance(value, str), "a path")

# The keys at the top level. Those of the DataModule, the steps and the models check themselves.
RULES: dict[str, Rule | None] = {
    **dict.fromkeys(("seed", "batch_size", "drop_last", "val_size", "augment_first")),
    **dict.fromkeys(("data", "augment", "preprocess", "eval_transform", "model"), _GROUP),
    **dict.fromkeys(("optimizer", "schedule", "trainer", "logger"), _GROUP),
    **dict.fromkeys(("data_dir", "cache_dir", "resume"), _PATH),
    "memory_format": _one_of("channels_last", "contiguous", "auto"),
    "label_smoothing": _SHARE,
    "average_weights": _SHARE,
    "resize": (
        lambda v: isinstance(v, list) and all(_is_number(s) and 0 < s <= 1 for s in v),
        "a list of scales above 0 and up to 1",
    ),
    "tta": _one_of(*TTA_MODES),
    "test_float32": _FLAG,
    "compile": _one_of(True, False, *COMPILE_MODES),
    "checkpoint_steps": _whole(1),
}
TRAINER_RULES = {
    "max_epochs": _whole(1, -1),
    "max_steps": _whole(1, -1),
    "accumulate_grad_batches": _whole(1),
    "check_val_every_n_epoch": _whole(1),
    "num_nodes": _whole(1),
}


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    """Turn a failure to build something into one line that names its setting."""
    try:
        yield
    except Exception as error:
        cause = (error.__cause__ or error) if isinstance(error, HydraException) else error
        raise ValueError(f"{key}: {' '.join(str(cause).split())}") from error


def as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings, sort_keys=False)


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> Settings:
    """The settings that `train.py` would have with these overrides."""
    prepare_hydra()
    search = [f"hydra.searchpath=['file://{config_dir.resolve()}']"] if config_dir else []
    try:
        with hydra.initialize_config_module("whitelight.conf", version_base="1.3"):
            return resolve(hydra.compose("train", [*for_hydra(overrides), *search]), overrides)
    except HydraException as error:
        raise ValueError(str(error).split("\nConfig search path")[0].strip()) from error


def resolve(config: DictConfig, overrides: Sequence[str]) -> Settings:
    try:
        settings: Settings = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[assignment]
    except MissingMandatoryValue as error:
        raise ValueError(f"{error.full_key} needs a value: add {error.full_key}=…") from error
    except OmegaConfBaseException as error:
        raise ValueError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    if isinstance(trainer := settings.get("trainer"), dict):
        settings["trainer"] = {key: value for key, value in trainer.items() if value is not None}
    _check(settings)
    for group in ("augment", "preprocess", "eval_transform"):
        for name, step in settings[group].items():
            # In a file, a step whose lines are all commented out reads as null too.
            if step is None and f"{group}.{name}" not in keys_of(overrides):
                raise ValueError(
                    f"{group}.{name} is empty. To leave the step out, set it to false."
                )
        kept = settings[group].items()
        settings[group] = {
            name: step for name, step in kept if step is not None and step is not False
        }
    # A run's folder must work from anywhere.
    for key in settings["data"].keys() & {"root", "path"}:
        settings["data"][key] = to_absolute_path(str(Path(str(settings["data"][key])).expanduser()))
    return settings


def _check(settings: Settings) -> None:
    if unknown := sorted(map(str, settings.keys() - RULES.keys())):
        raise ValueError(
            f"{unknown[0]} is not a setting. The settings are {', '.join(sorted(RULES))}."
        )
    if missing := sorted(RULES.keys() - settings.keys()):
        raise ValueError(f"{missing[0]} can't be removed.")
    for prefix, group, rules in (
        ("", settings, RULES),
        ("trainer.", settings["trainer"], TRAINER_RULES),
    ):
        for key, rule in rules.items():
            if rule and key in group and not rule[0](group[key]):
                raise ValueError(f"{prefix}{key} must be {rule[1]}, got {group[key]!r}.")
    if max(settings["trainer"].get(key, -1) for key in ("max_epochs", "max_steps")) < 0:
        raise ValueError(
            "trainer.max_epochs or trainer.max_steps must end the run, for the schedule."
        )
    for key, value in settings["optimizer"].items():
        if key.endswith("lr") and not (_is_number(value) and value > 0):
            raise ValueError(f"optimizer.{key} must be a positive number, got {value!r}.")
