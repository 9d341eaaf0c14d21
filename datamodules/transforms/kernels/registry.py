"""Which steps have a kernel. An adapter reads a step's settings, and appends that kernel."""

from collections.abc import Callable, Iterator
from typing import Any

import torchvision.transforms as v1
from torch import nn
from torchvision.transforms import v2

from ...whitening import FittedStep
from .builder import Builder
from .contract import Kernel

Step = Callable[..., Any]
Adapter = Callable[[Any, Builder], None]
Covers = Callable[[Any], bool]

ADAPTERS: dict[type, list[tuple[Adapter, Covers]]] = {}


def adapts(*steps: type | str, covers: Covers = lambda step: True) -> Callable[[Adapter], Adapter]:
    """Register an adapter.

    Args:
        steps: Classes, or names that stand for torchvision's v1 and v2 class.
        covers: Whether the kernel handles this step's options. If not, it runs image by image.
    """

    def register(adapter: Adapter) -> Adapter:
        for step in steps:
            for kind in torchvision_classes(step) if isinstance(step, str) else [step]:
                ADAPTERS.setdefault(kind, []).append((adapter, covers))
        return adapter

    return register


def torchvision_classes(*names: str) -> tuple[type, ...]:
    return tuple(getattr(api, name) for name in names for api in (v1, v2) if hasattr(api, name))


def adapter_for(step: Step) -> Adapter | None:
    # By exact class, since a subclass may do anything. These two are meant for subclassing.
    kind = next((base for base in (FittedStep, Kernel) if isinstance(step, base)), type(step))
    return next((adapter for adapter, covers in ADAPTERS.get(kind, []) if covers(step)), None)


def is_from_library(step: object) -> bool:
    """Whether its class is torchvision's or ours, so that we know what its attributes mean."""
    return type(step).__module__.partition(".")[0] in ("torchvision", "whitelight")


def flatten(steps: Any) -> list[Step]:
    """The steps of a list, a `Compose` or a `Sequential`, however they are nested."""
    if type(steps) in _COMPOSE:
        steps = steps.transforms
    if isinstance(steps, list | tuple | nn.ModuleList) or type(steps) is nn.Sequential:
        return [step for item in steps for step in flatten(item)]
    if steps is None:
        return []
    if isinstance(steps, type):
        raise ValueError(f"{steps.__name__} is a class: pass an instance, {steps.__name__}(…).")
    if type(steps).__name__ == "Views":
        raise ValueError(
            "Views must be a DataModule's whole `augment` or `eval_transform`. "
            "Put the steps that its views share into each of its lists."
        )
    if not callable(steps):
        raise ValueError(f"A step must be a transform or a function, got {steps!r}.")
    return [steps]


def inner_steps(step: Step) -> list[Step]:
    """Those that a container such as `RandomApply` holds. A user's own class is never opened."""
    return flatten(getattr(step, "transforms", None)) if is_from_library(step) else []


def walk(steps: Any) -> Iterator[Step]:
    """Every step, and those inside containers."""
    for step in flatten(steps):
        yield step
        yield from walk(inner_steps(step))


_COMPOSE = torchvision_classes("Compose")
