"""Which steps have a batched kernel."""

from collections.abc import Callable, Iterator
from typing import Any

import torchvision.transforms as v1
from torch import nn
from torchvision.transforms import v2

from ..whitening import FittedStep
from .compiled import CompiledTransforms

Step = Callable[..., Any]
Kernel = Callable[[Any, CompiledTransforms], None]

KERNELS: dict[type, tuple[Kernel, Callable[[Any], bool]]] = {}


def kernel(
    *steps: type | str, covers: Callable[[Any], bool] = lambda step: True
) -> Callable[[Kernel], Kernel]:
    """Register a function that appends a step's batched operation to a `CompiledTransforms`.

    Args:
        steps: Classes, or names that stand for torchvision's v1 and v2 class.
        covers: Whether the kernel handles this step's options. If not, it runs image by image.
    """

    def register(function: Kernel) -> Kernel:
        for step in steps:
            for kind in torchvision_classes(step) if isinstance(step, str) else [step]:
                KERNELS[kind] = function, covers
        return function

    return register


def torchvision_classes(*names: str) -> tuple[type, ...]:
    return tuple(getattr(api, name) for name in names for api in (v1, v2) if hasattr(api, name))


def kernel_for(step: Step) -> Kernel | None:
    # By exact class, since a subclass may do anything; a fitted step brings its own operator.
    kind = FittedStep if isinstance(step, FittedStep) else type(step)
    function, covers = KERNELS.get(kind, (None, None))
    return function if covers and covers(step) else None


def flatten(steps: Any) -> list[Step]:
    """The steps of a list, a `Compose` or a `Sequential`, however they are nested."""
    if type(steps) in torchvision_classes("Compose"):
        steps = steps.transforms
    if isinstance(steps, list | tuple | nn.ModuleList) or type(steps) is nn.Sequential:
        return [step for item in steps for step in flatten(item)]
    if steps is None:
        return []
    if isinstance(steps, type):
        raise ValueError(f"{steps.__name__} is a class: pass an instance, {steps.__name__}(…).")
    if not callable(steps):
        raise ValueError(f"A step must be a transform or a function, got {steps!r}.")
    return [steps]


def walk(steps: Any) -> Iterator[Step]:
    """Every step, and those inside containers such as `RandomApply`."""
    for step in flatten(steps):
        yield step
        if isinstance(inner := getattr(step, "transforms", None), list | tuple | nn.ModuleList):
            yield from walk(inner)
