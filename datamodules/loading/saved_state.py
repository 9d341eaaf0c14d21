"""Checks of the DataModule's state in a checkpoint against the DataModule that loads it."""

from contextlib import suppress
from typing import Any

from ..storage.fingerprints import UnstableError, identity
from ..transforms.compiled import name_of
from ..transforms.registry import Step
from .transform_lists import TransformLists

STATE_VERSION = 1


def _describe_step(step: Step) -> dict[str, Any]:
    """The step's name and plain settings. Unlike a repr, they outlast library releases."""
    settings: dict[str, Any] = {"step": name_of(step)}
    for name, value in getattr(step, "__dict__", {}).items():
        value = getattr(value, "value", value)  # noqa: PLW2901  (an Enum's)
        if name == "transforms":
            settings[name] = [_describe_step(inner) for inner in value]
        elif name[0] != "_" and name != "training":
            with suppress(UnstableError):
                settings[name] = identity(value)
    return settings


def describe(transforms: TransformLists) -> dict[str, Any]:
    return {
        "augment": [_describe_step(step) for step in transforms.augment],
        "preprocess": [_describe_step(step) for step in transforms.preprocess],
        "eval_transform": [_describe_step(step) for step in transforms.eval_transform],
        "augment_first": transforms.augment_first,
    }


def check_version(state: dict[str, Any]) -> None:
    if state["version"] > STATE_VERSION:
        raise ValueError("The checkpoint was written by a newer whitelight. Upgrade to load it.")


def _names(steps: list[dict[str, Any]]) -> str:
    return f"[{', '.join(step['step'] for step in steps)}]"


def _difference(name: str, saved: Any, current: Any) -> str | None:
    if name in ("augment", "preprocess", "eval_transform"):
        if _names(saved) != _names(current):
            return f"{name} was {_names(saved)}, and is {_names(current)} now"
        pairs = [(f"{name}: {a['step']}", a, b) for a, b in zip(saved, current, strict=True)]
    elif isinstance(saved, dict) and isinstance(current, dict):
        shared = [key for key in saved if key in current]  # another release may know other settings
        pairs = [(f"{name} {key}".strip(), saved[key], current[key]) for key in shared]
    else:
        return None if saved == current else f"{name} was {saved}, and is {current} now"
    return next(filter(None, (_difference(*pair) for pair in pairs)), None)


def check_same_steps(saved: dict[str, Any], transforms: TransformLists) -> None:
    before, now = _names(saved["preprocess"]), _names(describe(transforms)["preprocess"])
    if before != now:
        raise ValueError(f"The checkpoint's statistics are for preprocess {before}, not {now}.")


def check_resumable(saved: dict[str, Any], current: dict[str, Any]) -> None:
    if difference := _difference("", saved, current):
        raise ValueError(f"Can't resume from this checkpoint: {difference}.")
