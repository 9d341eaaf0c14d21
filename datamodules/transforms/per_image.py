"""Steps that have no kernel, which run image by image on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from ..ops.devices import HOST, to_device
from ..whitening import ContrastNormalize, FittedStep
from .extras import PerImage
from .foreign import ForeignKernel, in_mode
from .form_rules import FROM_PILLOW, TO_PILLOW, choose_form, form_by_place, try_form
from .forms import FORMS, Form, as_floats, as_it_is, as_tensor
from .kernels.builder import Builder, name_of
from .kernels.registry import Step, adapter_for, torchvision_classes, walk
from .whole_batch import takes_whole_batch

PROBE_COUNT = 64  # enough to catch what a step does only now and then
NORMALIZERS = (
    *torchvision_classes("Normalize", "LinearTransformation"),
    *(ContrastNormalize, FittedStep),
)
_CLAMPING = torchvision_classes(
    *("AugMix", "AutoAugment", "ColorJitter", "GaussianNoise", "JPEG", "RandAugment"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize", "RandomInvert"),
    *("RandomPhotometricDistort", "RandomPosterize", "RandomSolarize", "ToPILImage"),
    "TrivialAugmentWide",
)


class OneByOne(ForeignKernel):
    """Neighbouring steps, each with the form that it takes."""

    def __init__(self, *, training: bool) -> None:
        super().__init__([], training=training)
        self.forms: list[Form] = []
        self.dtype = torch.uint8
        # False if the seeds don't decide the results, as where a step has a generator of its own.
        self.repeatable = True

    def add(self, step: Step, form: Form) -> None:
        self.steps, self.forms = [*self.steps, step], [*self.forms, form]

    def apply_with_labels(
        self, images: Tensor, labels: Tensor | None, sizes: list[int], seeds: list[list[int]]
    ) -> tuple[Tensor, Tensor | None]:
        on_host = images.to(HOST, copy=True)  # also because a step may work in place
        results, _ = super().apply_with_labels(on_host, None, sizes, seeds)
        return to_device(results, images.device), labels

    def run_batch(self, images: Any, labels: None) -> tuple[Tensor, None]:
        results = []
        for image in images:
            for form, step in zip(self.forms, self.steps, strict=True):
                image = step(form(image))  # noqa: PLW2901
            results.append(image)
        return self.stack(results), None

    def stack(self, images: Sequence[Any]) -> Tensor:
        tensors = [(as_tensor if self.dtype == torch.uint8 else as_floats)(i) for i in images]
        if len(kinds := {(tuple(tensor.shape), tensor.dtype) for tensor in tensors}) > 1:
            found = " and ".join(f"{dtype} {shape}" for shape, dtype in list(kinds)[:2])
            raise ValueError(
                f"{', '.join(map(name_of, self.steps))} gives images that differ ({found}), so "
                "they make no batch. End the list with a Resize, a crop or a conversion."
            )
        return torch.stack(tensors)


def _describe(image: Any) -> str:
    if isinstance(image, Tensor):
        return "floats" if image.is_floating_point() else "uint8"
    return "Pillow" if isinstance(image, PIL.Image.Image) else "NumPy"


def _holds_floats(images: Sequence[Any]) -> bool:
    return any(
        isinstance(image, Tensor | np.ndarray) and as_tensor(image).is_floating_point()
        for image in images
    )


def _check_keeps_whitened(
    step: Step, given: Any, before: Any, after: Any, builder: Builder
) -> None:
    def are_pixels(images: list[Any]) -> bool:
        return all(0 <= image.min() <= image.max() <= 1 for image in map(as_floats, images))

    for inner in walk(step):
        if isinstance(inner, _CLAMPING) and getattr(inner, "clip", True):
            builder.require_pixels(inner)
    if builder.whitened and (
        _describe(given) != "floats" or are_pixels(after) > are_pixels(before)
    ):
        builder.require_pixels(step)


def _goes_on(step: Step, images: Sequence[Any], *, after_to_pillow: bool) -> bool:
    """Whether the next step must run image by image too."""
    if not (adapter_for(step) or takes_whole_batch(step)):
        return True
    if after_to_pillow and not isinstance(step, FROM_PILLOW):
        return True
    return len({as_tensor(image).shape for image in images}) > 1


def append_per_image(steps: Sequence[Step], start: int, builder: Builder) -> int:
    """Append the steps from `start` up to the next that can run batched, and return its place."""
    sample = builder.sample.cpu()
    images: list[Any] = [sample[n % len(sample)] for n in range(PROBE_COUNT)]
    kernel, names = OneByOne(training=builder.training), []
    end, on_pillow = start, False
    while end == start or (
        end < len(steps) and _goes_on(steps[end], images, after_to_pillow=on_pillow)
    ):
        step, end = steps[end], end + 1
        placed = form_by_place(steps[: end - 1], steps[end:], eight_bit=builder.eight_bit)
        with in_mode([step], training=builder.training):
            form, after = choose_form(
                step, as_it_is if isinstance(step, TO_PILLOW) else placed, images
            )
            again = try_form(step, form, images)
        takes = step.takes if isinstance(step, PerImage) else None
        given = (FORMS[takes] if takes else form)(images[0])
        _check_keeps_whitened(step, given, images, after, builder)
        kernel.add(step, form)
        kernel.repeatable &= all(map(torch.equal, map(as_floats, after), map(as_floats, again)))
        names.append(f"{name_of(step)} on {_describe(given)}")
        on_pillow = (on_pillow or isinstance(step, TO_PILLOW)) and not isinstance(after[0], Tensor)
        builder.whitened |= any(isinstance(inner, NORMALIZERS) for inner in walk(step))
        # Floats that only stand for deep pixels, as they were stored, leave the units as they are.
        if form is not as_tensor or not _holds_floats(images):
            builder.eight_bit = not _holds_floats(after)
        images = after

    kernel.dtype = torch.float32 if _holds_floats(images) else torch.uint8
    kernel.keeps_scale = kernel.dtype == torch.uint8
    kernel.stack(images)  # fails now, if the sizes differ
    builder.append(kernel, *names, backend="per image")
    return end
