"""Steps without a kernel: those that take a whole batch, and all others, image by image."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor, nn

from .compiled import CompiledTransforms, name_of
from .draws import Draws
from .extras import Batched
from .pixel_forms import (
    FROM_PILLOW,
    Form,
    as_bytes,
    as_floats,
    as_pillow,
    as_tensor,
    preferred_forms,
    run_probe,
)
from .registry import Step, kernel_for, torchvision_classes, walk

PROBE_COUNT = 48  # enough to catch what a step does only now and then
MIXERS = torchvision_classes("MixUp", "CutMix")
NORMALIZERS = torchvision_classes("Normalize", "LinearTransformation")
_PILLOW = torchvision_classes("ToPILImage")
_CLAMPING = torchvision_classes(
    *("AugMix", "AutoAugment", "ColorJitter", "JPEG", "RandAugment", "RandomAdjustSharpness"),
    *("RandomAutocontrast", "RandomEqualize", "RandomInvert", "RandomPhotometricDistort"),
    *("RandomPosterize", "RandomSolarize", "ToPILImage", "TrivialAugmentWide"),
)


def _mixes(step: Step) -> bool:
    return any(isinstance(inner, MIXERS) for inner in walk(step))


def takes_whole_batch(step: Step) -> bool:
    return isinstance(step, Batched) or _mixes(step)


def append_whole_batch(step: Step, chain: CompiledTransforms) -> None:
    """Call the step once for the batch, on the device. MixUp and CutMix also get the labels."""
    chain.to_floats()
    mixes = _mixes(step)
    step = step.transforms[0] if isinstance(step, Batched) else step
    if isinstance(step, nn.Module):
        step.to(chain.device)

    def op(images: Tensor, draws: Draws) -> Tensor:
        with draws.as_global_state(images.device):
            if not mixes:
                result: Tensor = step(images.clone())
            elif draws.labels is None:
                raise ValueError(f"{name_of(step)} needs labels: call pipeline(images, labels).")
            else:
                result, draws.labels = step(images, draws.labels)
        return result

    chain.append(op, name_of(step), backend="whole batch")


def _first_form_that_works(
    step: Step, forms: Sequence[Form], images: Sequence[Any]
) -> tuple[Form, list[Any]]:
    errors = []
    for form in forms:
        try:
            return form, run_probe(step, form, images)
        except Exception as error:  # a user's step may refuse in any way
            errors.append(error)
    raise ValueError(f"{name_of(step)} fails on these images: {errors[0]}") from errors[0]


def _check_keeps_whitened(
    step: Step, chain: CompiledTransforms, form: Form, before: Any, after: Any
) -> None:
    def in_range(images: list[Any]) -> bool:
        return all(0 <= image.min() <= image.max() <= 1 for image in map(as_floats, images))

    for inner in walk(step):
        if isinstance(inner, _CLAMPING) or getattr(inner, "clip", False) is True:
            chain.require_pixels(inner)
    if chain.whitened and (form in (as_bytes, as_pillow) or in_range(after) > in_range(before)):
        chain.require_pixels(step)


def _stack(images: Sequence[Any], names: str) -> Tensor:
    tensors = [as_tensor(image) for image in images]
    kinds = {(tuple(tensor.shape), tensor.dtype) for tensor in tensors}
    if len(kinds) > 1:
        found = " and ".join(f"{dtype} {shape}" for shape, dtype in list(kinds)[:2])
        raise ValueError(
            f"{names} gives images that differ ({found}), so they make no batch. "
            "End the list with a Resize, a crop or a conversion."
        )
    return torch.stack(tensors)


def append_per_image(queue: deque[Step], chain: CompiledTransforms) -> None:
    """Take steps off the front of `queue`, and run them image by image on the CPU.

    It takes all up to the next step with a kernel, and goes on while the images differ in size or
    a `ToPILImage` is in force.
    """
    images: list[Any] = [chain.sample[n % len(chain.sample)].cpu() for n in range(PROBE_COUNT)]
    run: list[tuple[Form, Step]] = []
    names: list[str] = []
    on_pillow = False

    def goes_on(step: Step) -> bool:
        if not (kernel_for(step) or takes_whole_batch(step)):
            return True
        if on_pillow and not isinstance(step, FROM_PILLOW):
            return True
        return len({as_tensor(image).shape for image in images}) > 1

    while queue and (not run or goes_on(queue[0])):
        step = queue.popleft()
        forms = preferred_forms(step, queue, images, eight_bit=chain.eight_bit)
        form, after = _first_form_that_works(step, forms, images)
        _check_keeps_whitened(step, chain, form, images, after)
        given, images = form(images[0]), after
        run.append((form, step))
        names.append(f"{name_of(step)} on {_describe(given)}")
        on_pillow = (on_pillow or isinstance(step, _PILLOW)) and not isinstance(after[0], Tensor)
        chain.whitened |= any(isinstance(inner, NORMALIZERS) for inner in walk(step))
        if form is as_floats or (_describe(after[0]) == "floats" != _describe(given)):
            chain.eight_bit = False
        elif isinstance(after[0], PIL.Image.Image):
            chain.eight_bit = True

    def op(batch: Tensor, draws: Draws) -> Tensor:
        results = []
        with draws.as_global_state(torch.device("cpu")):
            for image in batch.to("cpu", copy=True):
                for form, step in run:
                    image = step(form(image))  # noqa: PLW2901
                results.append(image)
        return _stack(results, ", ".join(names)).to(batch.device)

    _stack(images, ", ".join(names))
    chain.append(op, *names, backend="per image")
    if not chain.eight_bit:
        chain.to_floats()


def _describe(image: Any) -> str:
    if isinstance(image, Tensor):
        return "floats" if image.is_floating_point() else "uint8"
    return "Pillow" if isinstance(image, PIL.Image.Image) else type(image).__name__
