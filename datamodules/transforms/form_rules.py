"""Which form a step without a kernel gets its images in.

Its place among the list's conversions decides, as in torchvision. Where that says nothing, the step
is tried in each form, and runs if only one works or if all give the same.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from .extras import PerImage
from .foreign import seeded
from .forms import Form, as_bytes, as_floats, as_it_is, as_numpy, as_pillow, as_tensor
from .kernels.builder import name_of
from .kernels.registry import Step, inner_steps, is_from_library, torchvision_classes

TO_PILLOW = torchvision_classes("ToPILImage")
FROM_PILLOW = torchvision_classes("ToTensor", "PILToTensor", "ToImage")
CONVERSIONS = (*TO_PILLOW, *FROM_PILLOW, *torchvision_classes("ToDtype", "ConvertImageDtype"))

# How far results may differ and still be the same: on 8 bits each operation rounds, and Pillow
# resamples a little otherwise than torch does.
LARGEST_ROUNDING = 4 / 255
MEAN_PILLOW_DIFFERENCE = 5 / 255


def form_by_place(before: Sequence[Step], after: Sequence[Step], *, eight_bit: bool) -> Form | None:
    """For a step with these steps before and after it in its list."""
    earlier = [step for step in before if isinstance(step, CONVERSIONS)]
    later = [step for step in after if isinstance(step, CONVERSIONS)]
    if not eight_bit:
        return as_floats
    if earlier:
        return as_pillow if isinstance(earlier[-1], TO_PILLOW) else as_bytes
    if later:
        return as_pillow if isinstance(later[0], FROM_PILLOW) else as_bytes
    return None


def try_form(step: Step, form: Form, images: Sequence[Any]) -> list[Any]:
    with torch.no_grad(), seeded():
        # Copies, since the step may work in place.
        return [step(form(i.clone() if isinstance(i, Tensor) else i.copy())) for i in images]


def _agree(first: list[Tensor], second: list[Tensor], *, pillow: bool) -> bool:
    if [image.shape for image in first] != [image.shape for image in second]:
        return False
    gaps = torch.cat([(a - b).abs().flatten() for a, b in zip(first, second, strict=True)])
    return bool(gaps.mean() <= MEAN_PILLOW_DIFFERENCE if pillow else gaps.max() <= LARGEST_ROUNDING)


def _needed_form(step: Step, images: Sequence[Any]) -> Form | None:
    """The form that a step was written for. None if either tensor will do, or if none works."""
    if isinstance(step, PerImage) and step.takes:
        return None
    if inner := inner_steps(step):
        return next(filter(None, [_needed_form(each, images) for each in inner]), None)
    if is_from_library(step) and not isinstance(step, torchvision_classes("Lambda")):
        in_units = any(getattr(step, name, None) for name in ("fill", "threshold", "value"))
        return as_bytes if in_units else None  # each list starts in 8-bit units
    results = {}
    for form in (as_bytes, as_floats, as_pillow):
        with suppress(Exception):  # a user's step may refuse in any way
            results[form] = [as_floats(image) for image in try_form(step, form, images)]
    if not results:
        return None
    first, *others = results
    if not all(_agree(results[first], results[form], pillow=form is as_pillow) for form in others):
        raise ValueError(
            f"{name_of(step)} gives different results for uint8 tensors, floats in 0–1 or Pillow "
            "images, and nothing in its list says which it was written for. Say it with "
            'PerImage(step, takes="uint8"), or "float", "pillow" or "numpy".'
        )
    return None if first is as_bytes and as_floats in others else first


def choose_form(step: Step, placed: Form | None, images: Sequence[Any]) -> tuple[Form, list[Any]]:
    """The step's form, and its results for the probe `images`. `placed` is the one by its place."""
    errors = []

    def first_that_works(*forms: Form | None) -> tuple[Form, list[Any]] | None:
        for form in filter(None, forms):
            try:
                return form, try_form(step, form, images)
            except Exception as error:  # a user's step may refuse in any way
                errors.append(error)
        return None

    if isinstance(step, PerImage) and step.takes:
        found = first_that_works(as_it_is)
    else:
        # What another step returned is passed on as it is, as in a Compose.
        found = first_that_works(None if isinstance(images[0], Tensor) else as_it_is, placed)
        found = found or first_that_works(
            _needed_form(step, images) or as_tensor, as_bytes, as_floats, as_pillow, as_numpy
        )
    if not found:
        raise ValueError(f"{name_of(step)} fails on these images: {errors[0]}") from errors[0]
    return found
