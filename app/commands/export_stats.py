"""Write the preprocessing as one mean and one matrix."""

from pathlib import Path

import torch

from whitelight.datamodules.loading.server import BatchServer
from whitelight.datamodules.ops.affine import Affine, Product
from whitelight.datamodules.storage.atomic import written_whole
from whitelight.datamodules.whitening.matrix_files import PIXELS, write_matrix_file
from whitelight.datamodules.whitening.spectral import MAX_VALUES

from ..build.data import configured_server
from ..config.settings import compose


def write_statistics(data: BatchServer, out: Path) -> str:
    """Write the linear steps at the end of the preprocessing as one map. Returns what it takes."""
    images = data.source.load(data.cache).splits["train"].images
    last, earlier, shape = data.preprocessor().linear_end(images)
    before = last.before if isinstance(last, Product) else last
    if not isinstance(before, Affine):
        raise ValueError(
            "`preprocess` doesn't end in a linear step, so there is no matrix to export."
        )
    if shape.numel() > MAX_VALUES:
        raise ValueError(
            f"A matrix for {shape.numel():,} values is past the limit of {MAX_VALUES:,}."
        )
    basis = torch.diag(before.scale.expand(shape).flatten()).to(before.dtype)
    matrix = last.multiply(basis.view(-1, *shape)) if isinstance(last, Product) else basis
    applies_to = f"{PIXELS} after {', '.join(earlier)}" if earlier else PIXELS
    mean = before.centre.expand(shape).to(before.dtype)
    with written_whole(out) as partial:
        write_matrix_file(partial, mean.numpy(), matrix.flatten(1).numpy(), applies_to=applies_to)
    return applies_to


def main(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    applies_to = write_statistics(configured_server(compose(overrides, config_dir), overrides), out)
    print(f"Wrote {out}: (x − mean) @ matrix, where x is {applies_to}, flattened as CHW")
