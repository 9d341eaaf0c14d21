"""The settings with which a run goes on from a checkpoint, and the changes that are refused."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..build.devices import count_ranks
from ..config.overrides import keys_of
from ..config.settings import Settings
from .checkpoints import Checkpoint, check_harmless, stored_settings

# Overrides of these say how to go on, and leave the run's other settings as they were.
HOW_TO_GO_ON = {"resume", "cache_dir", "trainer", "logger", "callbacks", "checkpoint_steps"}
# These must stay as they were. The DataModule compares the data and its steps itself.
TRAINING = ("model", "optimizer", "schedule", "label_smoothing", "resize", "average_weights")
# With the number of ranks, these decide the steps in an epoch, by which the schedule is laid out.
EPOCH_LENGTH = {"accumulate_grad_batches": 1, "limit_train_batches": None}


def resumed_settings(
    checkpoint: Checkpoint, settings: Settings, overrides: Sequence[str]
) -> Settings:
    """The run's own settings, if the overrides only say how to go on. Else both must agree."""
    saved, keys = stored_settings(checkpoint), keys_of(overrides)
    if all(key.split(".")[0] in HOW_TO_GO_ON for key in keys):
        settings = _with_overrides(saved, settings, keys)
    if settings.memory_format == "auto":
        settings.memory_format = saved.memory_format
    # Version 1 has no count of the ranks, so its settings are read as on this machine.
    ranks = checkpoint["whitelight"].get("ranks") or count_ranks(
        replace(saved, trainer=saved.trainer | {"accelerator": _accelerator(settings)})
    )
    before, now = _fixed(saved, ranks), _fixed(settings, count_ranks(settings))
    if difference := next(_differences(before, now), None):
        raise ValueError(
            f"Can't resume from this checkpoint: {difference}. "
            "Beside new overrides, repeat the run's own."
        )
    return settings


def _accelerator(settings: Settings) -> str:
    return str(settings.trainer.get("accelerator", "auto"))


def _with_overrides(saved: Settings, given: Settings, keys: list[str]) -> Settings:
    """`saved`, with this command's paths and with what its overrides name."""
    named = {key.split(".")[0] for key in keys if not key.startswith("trainer.")}
    merged = replace(saved, **{key: getattr(given, key) for key in named | {"resume", "cache_dir"}})
    overridden = {key.split(".")[1] for key in keys if key.startswith("trainer.")}
    merged.trainer = {key: value for key, value in merged.trainer.items() if key not in overridden}
    merged.trainer |= {key: value for key, value in given.trainer.items() if key in overridden}
    # What this command's own config says too needs no trust.
    theirs, ours = merged.as_dict(), given.as_dict()
    added = [value for key, value in theirs.items() if key != "trainer" and value != ours[key]]
    added += [value for key, value in merged.trainer.items() if value != given.trainer.get(key)]
    check_harmless(added, remedy="repeat the run's overrides")
    return merged


def _fixed(settings: Settings, ranks: int) -> dict[str, Any]:
    values = settings.as_dict()
    trainer = {key: settings.trainer.get(key, default) for key, default in EPOCH_LENGTH.items()}
    fixed = {key: values[key] for key in TRAINING}
    return fixed | {"trainer": trainer, "the number of devices": ranks}


def _differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before:
            if name in now:  # another release may have other settings
                yield from _differences(before[name], now[name], f"{key}.{name}".lstrip("."))
    elif before != now:
        yield f"{key} was {before}, and is {now} now"
