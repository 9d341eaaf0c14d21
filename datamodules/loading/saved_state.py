"""The DataModule's state in a checkpoint, and its checks against the DataModule that loads it."""

from contextlib import suppress
from typing import Any

import torch

from ..storage.fingerprints import UnstableError, identity, settings_of
from ..storage.versions import check_format_version
from ..transforms import ImageKind, Pipeline, name_of
from ..transforms.kernels.registry import Step, inner_steps, is_from_library, walk
from ..whitening import FittedStep
from .maker import BatchMaker
from .transform_lists import TransformLists

STATE_VERSION = 2

State = dict[str, Any]


def _describe_step(step: Step) -> State:
    """The step's name and plain settings. Unlike a repr, they outlast library releases.

    A user's attributes may be counters or anything else, so they are left out.
    """
    described: State = {"step": name_of(step)}
    for name, value in settings_of(step).items() if is_from_library(step) else ():
        with suppress(UnstableError):
            described[name] = identity(getattr(value, "value", value))  # an Enum's
    if inner := inner_steps(step):
        described["transforms"] = [_describe_step(each) for each in inner]
    return described


def describe(lists: TransformLists) -> State:
    described: State = {"preprocess": [_describe_step(step) for step in lists.preprocess]}
    for name in ("augment", "eval_transform"):
        views = [[_describe_step(step) for step in view] for view in getattr(lists, name)]
        several = [{"step": "View", "transforms": view} for view in views]
        described[name] = several if len(views) > 1 else views[0]
    return described | {"augment_first": lists.augment_first}


def effect_of(maker: BatchMaker) -> list[float] | None:
    """A few values of an evaluated probe image, if there are steps that can't be described."""
    lists = maker.lists
    steps = [*walk(lists.preprocess), *walk(lists.eval_transform)]
    hidden = [s for s in steps if isinstance(s, FittedStep) and s not in lists.preprocess]
    own = [s for s in steps if not is_from_library(s) or name_of(s) == "Lambda"]
    compiled = maker.compiled(augmented=False)[0]
    if not (lists.fitted_steps and (hidden or own) and compiled.is_deterministic()):
        return None
    values = compiled.on_probes(compiled.takes.probe(1)).flatten().cpu().nan_to_num()
    return values[:: 1 + len(values) // 256].tolist()


def migrated(state: State) -> State:
    """A state of any version, as one of the newest."""
    check_format_version("The checkpoint", state["version"], STATE_VERSION)
    if state["version"] > 1:
        return state
    # The default was eps=0.1, where it is "auto" now. The stored statistics hold their own ε.
    steps = [
        {key: value for key, value in step.items() if (key, value) != ("eps", "0.1")}
        for step in state["setting"]["preprocess"]
    ]
    added = {"fold": None, "sampling": "shuffle"}
    setting = added | state["setting"] | {"preprocess": steps}
    newer = {"pixel_range": [0, 255], "pixel_type": "uint8", "ranks": None, "effect": None}
    return state | newer | {"version": STATE_VERSION, "setting": setting}


def _names(steps: list[State]) -> str:
    return f"[{', '.join(step['step'] for step in steps)}]"


def first_difference(name: str, saved: Any, current: Any) -> str | None:
    """In words. Keys that only one side has don't count: another release may know others."""
    if name.endswith(("augment", "preprocess", "eval_transform", " transforms")):
        if _names(saved) != _names(current):
            return f"{name} was {_names(saved)}, and is {_names(current)} now"
        pairs = [(f"{name}: {a['step']}", a, b) for a, b in zip(saved, current, strict=True)]
    elif isinstance(saved, dict) and isinstance(current, dict):
        shared = [key for key in saved if key in current]
        pairs = [(f"{name} {key}".strip(), saved[key], current[key]) for key in shared]
    else:
        return None if saved == current else f"{name} was {saved}, and is {current} now"
    return next(filter(None, (first_difference(*pair) for pair in pairs)), None)


def check_resumable(saved: State, current: State) -> None:
    if difference := first_difference("", saved, current):
        raise ValueError(f"Can't resume from this checkpoint: {difference}.")


def check_same_input(state: State, maker: BatchMaker) -> None:
    """A checkpoint's network and statistics are only for the steps and classes that made them."""
    saved, lists, current = state["setting"], maker.lists, describe(maker.lists)
    if (before := _names(saved["preprocess"])) != (now := _names(current["preprocess"])):
        raise ValueError(f"The checkpoint's statistics are for preprocess {before}, not {now}.")
    if maker.data.classes and state["classes"] and maker.data.classes != state["classes"]:
        raise ValueError(
            f"The checkpoint's classes are {state['classes']}, but the data's are "
            f"{maker.data.classes}, so its labels would mean other things."
        )
    # A fitted step's own settings don't matter: the statistics replace them.
    current["preprocess"] = [
        {"step": described["step"]} if isinstance(step, FittedStep) else described
        for step, described in zip(lists.preprocess, current["preprocess"], strict=True)
    ]
    relevant = ["preprocess", "eval_transform", *["augment_first"] * any(lists.eval_transform)]
    difference = first_difference("", saved, {name: current[name] for name in relevant})
    if lists.fitted_steps and difference:
        raise ValueError(f"The checkpoint's statistics are for other steps: {difference}.")


def check_same_effect(state: State, maker: BatchMaker) -> None:
    """Once `maker` has the checkpoint's statistics."""
    same_size = state["source_shape"] == list(maker.kind_of(maker.data.fit_on).shape)
    if state["effect"] and same_size and (effect := effect_of(maker)):
        saved, found = torch.tensor(state["effect"]), torch.tensor(effect)
        if saved.shape != found.shape or (saved - found).norm() > 0.01 * saved.norm():
            raise ValueError(
                "The checkpoint's statistics are for other steps: one of your own in `preprocess` "
                "or `eval_transform` gives other images than it did."
            )


def stored_preprocessor(
    state: State, *, preprocess: Any, eval_transform: Any, augment_first: bool, seed: int
) -> Pipeline:
    """`preprocessor()` of the DataModule that saved `state`, rebuilt without its data."""
    lists = TransformLists.of((), preprocess, eval_transform, augment_first)
    for step, statistics in zip(lists.fitted_steps, migrated(state)["statistics"], strict=True):
        step.load_state_dict(statistics)
    takes = ImageKind(tuple(state["source_shape"]), torch.uint8, torch.device("cpu"))
    return lists.preprocessor(takes, seed)
