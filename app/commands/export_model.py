"""Write a run's preprocessing and network as one module, which loads without whitelight."""

import json
import logging
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from whitelight.datamodules.storage import written_whole

from ..runs.finished import FinishedRun

SUFFIXES = (".pt2", ".onnx")
MODEL_VERSION = 1
EIGHT_BITS = [0, 255]


def input_dtype(run: FinishedRun) -> torch.dtype:
    """float32 holds any deeper type's values, and every runtime has it."""
    is_deep = run.pixel_type != "uint8" and run.pixel_range != EIGHT_BITS
    return torch.float32 if is_deep else torch.uint8


class WholeModel(nn.Module):
    """From images in the source's own values, between `pixel_range`'s two, to logits."""

    def __init__(
        self, preprocess: Callable[[Tensor], Tensor], network: nn.Module, pixel_range: list[float]
    ) -> None:
        super().__init__()
        self.preprocess, self.network, self.pixel_range = preprocess, network, pixel_range

    def forward(self, images: Tensor) -> Tensor:
        if self.pixel_range != EIGHT_BITS:
            black, white = self.pixel_range
            images = (images.float() - black) / (white - black)
        logits: Tensor = self.network(self.preprocess(images))
        return logits


def write_model(run: FinishedRun, out: Path) -> None:
    as_onnx = out.suffix.lower() == ".onnx"
    if as_onnx and not find_spec("onnxscript"):
        raise ValueError("ONNX needs the onnx extra: pip install onnx onnxscript")
    example = torch.zeros(2, *run.image_shape, dtype=input_dtype(run))
    scaled = torch.uint8 if run.pixel_range == EIGHT_BITS else torch.float32
    preprocess = run.preprocessor().for_export(run.image_shape, scaled)
    model = WholeModel(preprocess, run.network(), run.pixel_range).eval()
    notes = {
        "whitelight_format": str(MODEL_VERSION),
        "classes": json.dumps(run.classes),
        "pixel_range": json.dumps(run.pixel_range),
    }
    sizes = [{0: torch.export.Dim("batch")}]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with (
        written_whole(out) as partial,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        program = torch.export.export(model, (example,), dynamic_shapes=sizes)
        if not as_onnx:
            program.example_inputs = None
            torch.export.save(program, partial, extra_files=notes)
            return
        onnx = torch.onnx.export(program, output_names=["logits"], verbose=False)
        assert onnx is not None
        onnx.model.metadata_props.update(notes)
        onnx.save(partial, external_data=False)


def main(run: Path, out: Path, trust: bool) -> None:
    trained = FinishedRun(run, trust=trust)
    write_model(trained, out)
    kind, (black, white) = str(input_dtype(trained)).removeprefix("torch."), trained.pixel_range
    shape = ", ".join(map(str, trained.image_shape))
    print(f"Wrote {out}: {kind} images (N, {shape}) from {black:g} to {white:g}, to logits")
