"""The linear end of a preprocessing, as a file that `StoredWhitening` and other programs read."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ..ops.affine import Affine, Product
from ..ops.matmul import full_precision
from ..storage.atomic import written_whole
from .base import Shape
from .decomposition import MAX_VALUES
from .earlier_steps import describe_steps, in_words
from .linear_step import LinearStep
from .matrix_files import MatrixFile, write_matrix_file


@torch.inference_mode(False)
def _matrix(product: Product, shape: Shape, outputs: int) -> Tensor:
    """(D, outputs). As the product's gradient, it takes just one image for each output."""
    images = torch.zeros(outputs, *shape, dtype=product.before.dtype, requires_grad=True)
    with torch.enable_grad(), full_precision(images.device):
        (columns,) = torch.autograd.grad(product.multiply(images).flatten(1).trace(), images)
    return columns.mul_(product.before.scale).flatten(1).T


def _arrays(linear: Affine | Product, shape: Shape, last_step: object) -> dict[str, Tensor]:
    before = linear if isinstance(linear, Affine) else linear.before
    arrays = {"mean": before.centre.expand(shape).flatten()}
    outputs = linear(torch.zeros(1, *shape)).numel()
    if outputs <= MAX_VALUES and isinstance(linear, Product):
        arrays["matrix"] = _matrix(linear, shape, outputs)
    elif outputs <= MAX_VALUES:
        arrays["matrix"] = torch.diag(before.scale.expand(shape).flatten().to(before.dtype))
    elif isinstance(last_step, LinearStep) and (factors := last_step.factors()):
        arrays |= {"scale": before.scale.expand(shape)[:, 0, 0], **vars(factors)}
    else:
        raise ValueError(f"A matrix for {outputs:,} values is past the limit of {MAX_VALUES:,}.")
    return {name: array.to("cpu", before.dtype) for name, array in arrays.items()}


def export_statistics(
    path: Path,
    linear: Affine | Product,
    shape: Shape,
    *,
    eval_transform: Sequence[object],
    earlier: Sequence[object],
    fused: Sequence[object],
) -> MatrixFile:
    """Write `linear`, which the steps `fused` compile to for images of `shape`.

    Images pass `eval_transform` and then the `earlier` steps of `preprocess` before it.
    """
    last_step = next((step for step in reversed(fused) if describe_steps([step])), None)
    applies_to = in_words(describe_steps([*eval_transform, *earlier]))
    arrays = _arrays(linear, shape, last_step)
    contents = MatrixFile(arrays, "CHW", shape, applies_to, describe_steps(earlier))
    with written_whole(path) as partial:
        write_matrix_file(partial, contents)
    return contents
