"""The steps before exported statistics, as plain values that a file records and a loader checks."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..storage.fingerprints import settings_of
from .standardize import Standardize

Described = list[dict[str, Any]]  # for each step its name, under "step", and its settings

PIXELS = "pixels in 0-1"
CONVERSIONS = (
    *("ToTensor", "PILToTensor", "ToImage", "ToPureTensor", "ToDtype", "ConvertImageDtype"),
    "Identity",
)
SIZING = ("Resize", "CenterCrop", "Pad")  # any will do that gives the shape of the fit
RESCALING = (
    *("Normalize", "ContrastNormalize", "LinearTransformation"),
    *("ZCA", "PCA", "PatchZCA", "StoredWhitening"),
)


def _plain(value: Any) -> Any:
    """Numbers, strings and lists of them. A large tensor is its norm, and any other object None."""
    value = getattr(value, "value", value)  # an Enum's
    if isinstance(value, Tensor | np.ndarray | np.generic):
        values = torch.as_tensor(value).detach().cpu().double()
        return values.flatten().tolist() if values.numel() <= 1024 else float(values.norm())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | str) else None


def _describe(step: object) -> dict[str, Any]:
    name, settings = getattr(step, "__name__", type(step).__name__), settings_of(step)
    if isinstance(step, nn.Module):
        settings |= dict(step.named_buffers())
    if type(step) is Standardize or name == "Normalize":  # the second can stand in for the first
        name, settings = "Normalize", {key: settings[key] for key in ("mean", "std")}
    return {**{key: _plain(value) for key, value in settings.items()}, "step": name}


def describe_steps(steps: Iterable[object]) -> Described:
    return [step for step in map(_describe, steps) if step["step"] not in CONVERSIONS]


def in_words(steps: Described) -> str:
    """What images are after the steps, as in "pixels in 0-1 after ContrastNormalize(scale=55)"."""
    calls = [
        f"{step['step']}({', '.join(f'{k}={v!r}' for k, v in step.items() if k != 'step')})"
        for step in steps
    ]
    return f"{PIXELS} after {', '.join(calls)}" if calls else PIXELS


def _close(first: Any, second: Any) -> bool:
    try:
        return first == second or np.allclose(first, second, rtol=1e-5, atol=1e-8)
    except (TypeError, ValueError):  # not numbers, or not as many
        return False


def _same_step(recorded: dict[str, Any], found: dict[str, Any]) -> bool:
    # Another release of a library may know other settings.
    return all(_close(recorded[key], found[key]) for key in recorded.keys() & found.keys())


def same_steps(recorded: Described, found: Described) -> bool:
    recorded, found = ([s for s in steps if s["step"] not in SIZING] for steps in (recorded, found))
    return len(recorded) == len(found) and all(map(_same_step, recorded, found))


def same_rescaling(
    applies_to: str, recorded: Described, found: Described, *, from_pixels: bool
) -> bool:
    """Compare only the steps that change the images' scale, since others may be augmentation.

    `applies_to` names them all. `recorded` has settings for those that were in `preprocess`.
    Unless the `found` steps start `from_pixels`, the first ones may have run elsewhere.
    """
    words = re.findall(r"\w+", applies_to.replace("Standardize", "Normalize"))
    names = [word for word in words if word in RESCALING]
    recorded, found = ([s for s in steps if s["step"] in RESCALING] for steps in (recorded, found))
    expected = names if from_pixels else names[max(0, len(names) - len(found)) :]
    return expected == [step["step"] for step in found] and all(
        map(_same_step, reversed(recorded), reversed(found))
    )
