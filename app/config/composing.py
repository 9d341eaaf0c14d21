"""From overrides and config files to checked `Settings`, or to an error of one line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.errors import HydraException, MissingConfigException
from hydra.utils import to_absolute_path
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from .hydra_setup import prepare_hydra
from .model_defaults import suit_model
from .overrides import for_hydra, keys_of
from .settings import NAMED_LISTS, TRAINER_LIMITS, Settings

# The extra that brings each of these configs, and that extra's package.
PLUGINS = {
    "hydra/launcher/joblib": ("joblib", "hydra-joblib-launcher"),
    "hydra/launcher/submitit_slurm": ("submitit", "hydra-submitit-launcher"),
    "hydra/launcher/submitit_local": ("submitit", "hydra-submitit-launcher"),
    "hydra/sweeper/optuna": ("optuna", "hydra-optuna-sweeper"),
}


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> Settings:
    """The settings that `train.py` would have with these overrides."""
    prepare_hydra()
    search = [f"hydra.searchpath=['file://{config_dir.resolve()}']"] if config_dir else []
    with explained(), hydra.initialize_config_module("whitelight.conf", version_base="1.3"):
        return resolve(hydra.compose("train", [*for_hydra(overrides), *search]), overrides)


def resolve(config: DictConfig, overrides: Sequence[str]) -> Settings:
    """Fill in the interpolations, and leave out what is switched off."""
    with explained():
        values = cast(Any, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        if missing := [field.name for field in fields(Settings) if field.name not in values]:
            raise ValueError(f"{missing[0]} can't be removed.")
        OmegaConf.merge(Settings, values)  # an override with a plus has passed Hydra's check
    settings = Settings.from_dict(values)
    settings.trainer = {key: value for key, value in settings.trainer.items() if value is not None}
    if all(settings.trainer.get(key, -1) == -1 for key in TRAINER_LIMITS):
        raise ValueError(
            "trainer.max_epochs or trainer.max_steps must end the run, for the schedule."
        )
    for group in NAMED_LISTS:
        members = getattr(settings, group)
        for name, member in list(members.items()):
            # In a file, a step whose lines are all commented out reads as null too.
            if member is None and f"{group}.{name}" not in keys_of(overrides):
                raise ValueError(f"{group}.{name} is empty. To leave it out, set it to false.")
            if member is None or member is False:
                del members[name]
    for key in settings.data.keys() & {"root", "path", "images"}:
        if (path := settings.data[key]) is not None:  # a run's folder must work from anywhere
            settings.data[key] = to_absolute_path(str(Path(str(path)).expanduser()))
    suit_model(settings, overrides)
    return settings


@contextmanager
def explained() -> Iterator[None]:
    """Turn the errors of Hydra and OmegaConf into a ValueError of one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(_explanation(error)) from error


def _explanation(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file in PLUGINS:
        extra, package = PLUGINS[error.missing_cfg_file]
        return f"{error.missing_cfg_file} needs the {extra} extra: pip install {package}"
    cause = error if isinstance(error, OmegaConfBaseException) else error.__context__
    if not isinstance(cause, OmegaConfBaseException) or not (key := cause.full_key):
        return " ".join(str(error).split("\nConfig search path")[0].split())
    if isinstance(cause, MissingMandatoryValue):
        return f"{key} needs a value: add {key}=…"
    if not isinstance(cause, ConfigKeyError | ConfigAttributeError):
        return f"{key}: {str(cause).splitlines()[0]}"
    group = key.rpartition(".")[0]
    if cause.object_type is dict:
        return f"{key} is not in this config. If {group} takes it, add it as +{key}=…"
    names = [f"{group}.{field.name}".lstrip(".") for field in fields(cast(Any, cause.object_type))]
    if close := get_close_matches(key, names, 1):
        return f"{key} is not a setting. Did you mean {close[0]}?"
    return f"{key} is not a setting. The settings are {', '.join(sorted(names))}."
