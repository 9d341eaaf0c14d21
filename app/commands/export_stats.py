"""Write the preprocessing as one mean and one matrix."""

from pathlib import Path

from whitelight.datamodules import Pipeline
from whitelight.datamodules.loading import BatchServer
from whitelight.datamodules.whitening import MatrixFile, export_statistics

from ..build.data import configured_server
from ..config.composing import compose

SUFFIXES = (".safetensors", ".npz", ".mat")


def write_statistics(data: BatchServer, out: Path) -> MatrixFile:
    """Write the longest run of steps at the end of the preprocessing that fuses into one map."""
    image = data.source.load(data.cache).splits["train"].images[:1]
    first, last = data.preprocessor().lists
    eval_transform, steps = (first, last) if data.transforms.augment_first else ([], first + last)
    for place in range(len(steps)):
        earlier, fused = steps[:place], steps[place:]
        given = Pipeline(eval_transform, earlier).eval()(image)
        linear, unfused, shape = Pipeline(fused).eval().linear_end(given)
        if linear and not unfused:
            lists = {"eval_transform": eval_transform, "earlier": earlier, "fused": fused}
            return export_statistics(out, linear, tuple(shape), **lists)
    raise ValueError("`preprocess` doesn't end in a linear step, so there is no matrix to export.")


def main(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    written = write_statistics(configured_server(compose(overrides, config_dir), overrides), out)
    form = "(x − mean) @ matrix" if "matrix" in written.arrays else "the matrix's factors, for x"
    print(f"Wrote {out}: {form}, where x is {written.applies_to}, flattened as CHW")
