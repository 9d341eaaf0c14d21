"""Which form a step without a kernel gets its images in: Pillow, uint8 or floats in 0–1.

Nothing declares that, so we try the step on a few probe images when the list is compiled.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from .draws import Draws
from .kernels.values import quantize
from .registry import Step, torchvision_classes, walk

Form = Callable[[Any], Any]

FROM_PILLOW = torchvision_classes("ToTensor", "PILToTensor", "ToImage")
TO_FLOATS = torchvision_classes("ToDtype", "ConvertImageDtype")
_WRAPPERS = ("Transform", "_RandomApplyTransform", "Lambda")


def as_it_is(image: Any) -> Any:
    return image


def as_tensor(image: Any) -> Tensor:
    """A uint8 or float32 tensor (C, H, W) from whatever a step returned."""
    if isinstance(image, PIL.Image.Image | np.ndarray):
        image = TF.to_image(image.copy() if isinstance(image, np.ndarray) else image)
    if not isinstance(image, Tensor):
        raise ValueError(f"A step must return one image, got {type(image).__name__}.")
    image = image.as_subclass(Tensor) if type(image) is not Tensor else image
    if image.ndim != 3:  # kornia adds a batch axis, and a grey image may have lost its channel
        image = image[None] if image.ndim == 2 else image.squeeze(0)
    if image.ndim != 3 or not (
        image.is_floating_point() or image.dtype in (torch.uint8, torch.bool)
    ):
        raise ValueError(
            "A step must return one uint8 or float image (C, H, W), "
            f"got {image.dtype} of shape {tuple(image.shape)}."
        )
    tensor: Tensor = image if image.dtype == torch.uint8 else image.float()
    return tensor


def as_floats(image: Any) -> Tensor:
    tensor = as_tensor(image)
    return tensor if tensor.is_floating_point() else tensor / 255


def as_bytes(image: Any) -> Tensor:
    tensor = as_tensor(image)
    return quantize(tensor) if tensor.is_floating_point() else tensor


def as_pillow(image: Any) -> PIL.Image.Image:
    return image if isinstance(image, PIL.Image.Image) else TF.to_pil_image(as_bytes(image))


def run_probe(step: Step, form: Form, images: Sequence[Any]) -> list[Any]:
    with torch.no_grad(), Draws([0]).as_global_state(torch.device("cpu")):
        # Copies, since the step may work in place.
        return [step(form(i.clone() if isinstance(i, Tensor) else i.copy())) for i in images]


def _attempt(step: Step, form: Form, images: Sequence[Any]) -> Tensor | None:
    """All the values that the step gives, or None if it can't take this form."""
    try:
        return torch.cat([as_tensor(out).flatten() for out in run_probe(step, form, images)])
    except Exception:  # a user's step may refuse in any way
        return None


def _is_torchvisions(step: Step) -> bool:
    return any(
        kind.__module__.startswith("torchvision") and kind.__name__ not in _WRAPPERS
        for kind in type(step).__mro__
    )


def _agree(first: Tensor, second: Tensor | None) -> bool:
    if second is None or first.shape != second.shape:
        return False
    return bool((first - second).abs().mean() < 0.01 * second.abs().mean())


def _looks_like_pixels(values: Tensor) -> bool:
    values = values if values.is_floating_point() else values / 255
    return bool(values.std() > 0.01 and values.abs().mean() < 8)


def _form_it_needs(step: Step, images: Sequence[Any]) -> Form | None:
    """`as_bytes` or `as_floats`, or None if the step does the same with both."""
    on_bytes, on_floats = _attempt(step, as_bytes, images), _attempt(step, as_floats, images)
    if on_bytes is None or on_floats is None:
        return as_floats if on_bytes is None else as_bytes
    if _is_torchvisions(step):
        in_units = any(getattr(step, name, None) for name in ("fill", "threshold", "value"))
        return as_bytes if in_units else None
    if on_bytes.dtype == torch.uint8 and _agree(on_bytes / 255, on_floats):
        return None
    # `x / 255` and `255 - x` were written for 8 bits; `1 - x` and `2 * x` would wrap around.
    unwrapped = _attempt(step, lambda image: as_bytes(image).float(), images)
    for_bytes = _looks_like_pixels(on_bytes) and _agree(on_bytes.float(), unwrapped)
    return as_bytes if for_bytes and not _looks_like_pixels(on_floats) else as_floats


def preferred_forms(
    step: Step, later: Sequence[Step], images: Sequence[Any], *, eight_bit: bool
) -> list[Form]:
    """The forms to try, best first. `later` are the steps that follow in the list."""
    if not isinstance(images[0], Tensor):
        return [as_it_is, as_tensor, as_floats, as_pillow]
    if not eight_bit:
        return [as_floats, as_bytes, as_pillow]
    # As in torchvision, the next conversion tells what comes before it.
    marks = (*FROM_PILLOW, *TO_FLOATS, *torchvision_classes("ToPILImage"))
    conversion = next((other for other in later if isinstance(other, marks)), None)
    if isinstance(conversion, FROM_PILLOW):
        return [as_pillow, as_bytes, as_floats]
    if conversion is not None or isinstance(step, marks):
        return [as_bytes, as_floats, as_pillow]
    leaves = [inner for inner in walk(step) if not hasattr(inner, "transforms")] or [step]
    needs = {_form_it_needs(leaf, images) for leaf in leaves}
    first = as_floats if as_floats in needs else as_bytes if as_bytes in needs else as_tensor
    return [first, as_bytes, as_floats, as_pillow]
