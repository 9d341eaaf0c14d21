"""Conversions, normalization and whitening."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import tv_tensors

from ...ops.affine import Affine, Flattened, Product
from ...ops.matmul import Linear
from ...whitening import ContrastNormalize, FittedStep
from .builder import Builder, name_of
from .fixed import Function, LinearMap
from .pixels import quantize
from .registry import adapts


@adapts("PILToTensor", "ToImage", "ToPureTensor", nn.Identity)
def already_a_tensor(step: Any, builder: Builder) -> None:
    """A batch needs none of these."""


@adapts("ToTensor")
def to_tensor(step: Any, builder: Builder) -> None:
    builder.to_floats()


@adapts("ToDtype", "ConvertImageDtype")
def to_dtype(step: Any, builder: Builder) -> None:
    dtype = step.dtype
    if isinstance(dtype, dict):
        dtype = dtype.get(tv_tensors.Image, dtype.get(Tensor, dtype.get("others")))
    if dtype is None or (dtype == torch.uint8 and builder.eight_bit):
        return
    if dtype != torch.uint8 and not dtype.is_floating_point:
        raise ValueError(f"{name_of(step)} must convert to uint8 or to floats, not {dtype}.")
    if not getattr(step, "scale", True) and (builder.eight_bit or dtype == torch.uint8):
        raise ValueError(
            f"ToDtype({dtype}) without scale=True would mis-scale the pixels: floats are in 0–1 "
            "here. Pass scale=True, and give later steps their values in those units."
        )
    if dtype.is_floating_point:
        builder.to_floats()  # float32 until the end, where the batch gets the model's dtype
    else:
        builder.require_pixels(step)
        builder.append(Function(quantize), name_of(step))
        builder.eight_bit = True


def _append_whitening(builder: Builder, step: object, function: Callable[[Tensor], Tensor]) -> None:
    builder.to_floats()
    if isinstance(function, Affine | Product):
        builder.append(LinearMap(function), name_of(step))
    else:
        kernel = Function(function, blockwise=False, portable=False, keeps_scale=False)
        builder.append(kernel, name_of(step))
    builder.whitened = True


@adapts("Normalize")
def normalize(step: Any, builder: Builder) -> None:
    mean, std = (
        torch.as_tensor(values, dtype=torch.float64, device="cpu").view(-1, 1, 1)
        for values in (step.mean, step.std)
    )
    if not {len(mean), len(std)} <= {1, builder.shape[0]}:
        raise ValueError(f"{step} doesn't fit images with {builder.shape[0]} channels.")
    if not std.all():
        raise ValueError(f"{step} would divide by zero.")
    _append_whitening(builder, step, Affine.of(builder.device, centre=mean, scale=1 / std))


@adapts("LinearTransformation")
def linear_transformation(step: Any, builder: Builder) -> None:
    if len(step.mean_vector) != builder.sample[0].numel():
        raise ValueError(
            f"LinearTransformation is for {len(step.mean_vector)} values, "
            f"but the images have shape {builder.shape}."
        )
    centring = Affine.of(builder.device, centre=step.mean_vector.view(builder.shape))
    matrix = Linear(step.transformation_matrix.T.to(builder.device, torch.float32))
    _append_whitening(builder, step, Product(centring, Flattened(matrix, builder.shape)))


@adapts(ContrastNormalize)
def contrast_normalize(step: ContrastNormalize, builder: Builder) -> None:
    _append_whitening(builder, step, step)


@adapts(FittedStep)
def fitted_step(step: FittedStep, builder: Builder) -> None:
    _append_whitening(builder, step, step.on_device(builder.shape, builder.device))
