"""The forms in which a step may take one image, and the conversions between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from .kernels.pixels import quantize

Form = Callable[[Any], Any]


def as_it_is(image: Any) -> Any:
    return image


def as_tensor(image: Any) -> Tensor:
    """A uint8 or float32 tensor (C, H, W) from whatever a step returned."""
    if isinstance(image, PIL.Image.Image | np.ndarray):
        image = torch.from_numpy(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy())
    if not isinstance(image, Tensor):
        raise ValueError(
            f"A step must return one image, got {type(image).__name__}. "
            "For several views of each image, use Views."
        )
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


def as_numpy(image: Any) -> np.ndarray:
    return np.ascontiguousarray(as_bytes(image).numpy().transpose(1, 2, 0))


def as_pillow(image: Any) -> PIL.Image.Image:
    if isinstance(image, PIL.Image.Image):
        return image
    array = as_numpy(image)
    return PIL.Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)


FORMS: dict[str, Form] = {
    "uint8": as_bytes,
    "float": as_floats,
    "pillow": as_pillow,
    "numpy": as_numpy,
}
