"""Conversions, normalization and whitening."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision import tv_tensors

from ...ops.affine import Affine, Flattened, Product
from ...ops.matmul import Linear
from ...whitening import ContrastNormalize, FittedStep
from ..compiled import CompiledTransforms, name_of, to_bytes
from ..registry import kernel


def quantize(images: Tensor, draws: object = None) -> Tensor:
    """Floats in 0–1 as uint8."""
    return to_bytes(images.mul(255).round_().clamp_(0, 255))


@kernel("PILToTensor", "ToImage", "ToPureTensor", nn.Identity)
def already_a_tensor(step: Any, chain: CompiledTransforms) -> None:
    """A batch needs none of these."""


@kernel("ToTensor")
def to_tensor(step: Any, chain: CompiledTransforms) -> None:
    chain.to_floats()


@kernel("ToDtype", "ConvertImageDtype")
def to_dtype(step: Any, chain: CompiledTransforms) -> None:
    dtype = step.dtype
    if isinstance(dtype, dict):
        dtype = dtype.get(tv_tensors.Image, dtype.get(Tensor, dtype.get("others")))
    if dtype is None or (dtype == torch.uint8 and chain.eight_bit):
        return
    if dtype != torch.uint8 and not dtype.is_floating_point:
        raise ValueError(f"{name_of(step)} must convert to uint8 or to floats, not {dtype}.")
    if not getattr(step, "scale", True) and (chain.eight_bit or dtype == torch.uint8):
        raise ValueError(
            f"ToDtype({dtype}) without scale=True would mis-scale the pixels: floats are in 0–1 "
            "here. Pass scale=True, and give later steps their values in those units."
        )
    if dtype.is_floating_point:
        chain.to_floats()  # float32 until the end, where the batch gets the model's dtype
    else:
        chain.require_pixels(step)
        chain.append(quantize, name_of(step))
        chain.eight_bit = True


def _append_whitening(chain: CompiledTransforms, step: object, op: Any) -> None:
    chain.to_floats()
    chain.append(op, name_of(step))
    chain.whitened = True


@kernel("Normalize")
def normalize(step: Any, chain: CompiledTransforms) -> None:
    mean, std = (
        torch.as_tensor(values, dtype=torch.float64, device="cpu").view(-1, 1, 1)
        for values in (step.mean, step.std)
    )
    if not {len(mean), len(std)} <= {1, chain.shape[0]}:
        raise ValueError(f"{step} doesn't fit images with {chain.shape[0]} channels.")
    if not std.all():
        raise ValueError(f"{step} would divide by zero.")
    _append_whitening(chain, step, Affine.of(chain.device, centre=mean, scale=1 / std))


@kernel("LinearTransformation")
def linear_transformation(step: Any, chain: CompiledTransforms) -> None:
    if len(step.mean_vector) != chain.sample[0].numel():
        raise ValueError(
            f"LinearTransformation is for {len(step.mean_vector)} values, "
            f"but the images have shape {chain.shape}."
        )
    centring = Affine.of(chain.device, centre=step.mean_vector.view(chain.shape))
    matrix = Linear(step.transformation_matrix.T.to(chain.device, torch.float32))
    _append_whitening(chain, step, Product(centring, Flattened(matrix, chain.shape)))


@kernel(ContrastNormalize)
def contrast_normalize(step: ContrastNormalize, chain: CompiledTransforms) -> None:
    _append_whitening(chain, step, lambda images, _: step(images))


@kernel(FittedStep)
def fitted_step(step: FittedStep, chain: CompiledTransforms) -> None:
    operator = step.compiled(chain.shape, chain.device, torch.float32)
    own_forward = not type(step).forward.__module__.startswith("whitelight.")
    _append_whitening(chain, step, (lambda images, _: step(images)) if own_forward else operator)
