"""Taking the whitened data, the statistics or the whole model elsewhere."""

import json
import logging
import warnings
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from whitelight.datamodules import ImageDataModule
from whitelight.datamodules.files import written_whole
from whitelight.datamodules.linear import Affine, Product
from whitelight.datamodules.sources.arrays import EXPORT_VERSION
from whitelight.datamodules.steps.matrix_files import PIXELS, write_matrix_file
from whitelight.datamodules.steps.spectral import MAX_VALUES
from whitelight.datamodules.transforms.chain import Chain, probe_images
from whitelight.datamodules.transforms.draws import Draws

from .trained import TrainedRun

MODEL_VERSION = 1


def write_data(data: ImageDataModule, out: Path) -> None:
    """An `.npz` is a zip of `.npy` files, so the images can go into it batch by batch."""
    small = {
        "whitelight_format": np.array(EXPORT_VERSION),
        "preprocessed": np.array(bool(data.recipe.preprocess) or data.source.load().preprocessed),
        "classes": np.array(data.classes),
    }
    with written_whole(out) as partial, zipfile.ZipFile(partial, "w") as archive:
        for split, count in data.sizes.items():
            labels = []
            with archive.open(f"x_{split}.npy", "w", force_zip64=True) as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, *data.shape)}
                np.lib.format.write_array_header_1_0(file, header)
                for images, batch_labels in data.batches(split, augment=False):
                    file.write(images.contiguous().numpy().data)
                    labels.append(batch_labels)
            small[f"y_{split}"] = torch.cat(labels).numpy()
        for name, array in small.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)


def write_statistics(data: ImageDataModule, out: Path) -> str:
    """Write the linear steps at the end of the preprocessing as one map. Returns what it takes."""
    probe = data.source.load(data.cache).splits["train"].images[:1].float()
    stages = data.preprocessor().compile_for(probe).stages
    last = stages[-1].op if stages else None
    before = last.before if isinstance(last, Product) else last
    if not isinstance(before, Affine):
        raise ValueError(
            "`preprocess` doesn't end in a linear step, so there is no matrix to export."
        )
    shape = Chain(probe, stages=stages[:-1])(probe, Draws([0])).shape[1:]
    if shape.numel() > MAX_VALUES:
        raise ValueError(
            f"A matrix for {shape.numel():,} values is past the limit of {MAX_VALUES:,}."
        )
    basis = torch.diag(before.scale.expand(shape).flatten()).to(before.dtype)
    matrix = last.multiply(basis.view(-1, *shape)) if isinstance(last, Product) else basis
    earlier = ", ".join(name for stage in stages[:-1] for name in stage.names)
    applies_to = f"{PIXELS} after {earlier}" if earlier else PIXELS
    mean = before.centre.expand(shape).to(before.dtype)
    with written_whole(out) as partial:
        write_matrix_file(partial, mean.numpy(), matrix.flatten(1).numpy(), applies_to=applies_to)
    return applies_to


class WholeModel(nn.Module):
    """From 8-bit images to logits."""

    def __init__(self, chain: Chain, network: nn.Module) -> None:
        super().__init__()
        self.chain, self.network = chain, network

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(self.chain(images, Draws([0])))
        return logits


def write_model(run: TrainedRun, out: Path) -> None:
    as_onnx = out.suffix.lower() == ".onnx"
    if as_onnx and not find_spec("onnxscript"):
        raise ValueError("ONNX needs the onnx extra: pip install onnx onnxscript")
    example = probe_images(64, run.image_shape, torch.uint8)
    chain = run.preprocessor().compile_for(example)
    if slow := [
        name for stage in chain.stages if stage.backend != "batched" for name in stage.names
    ]:
        raise ValueError(f"{slow[0]} has no batched kernel, so it can't be exported.")
    if not torch.equal(chain(example, Draws([0])), chain(example, Draws([1]))):
        raise ValueError("The run's evaluation steps are random, so they can't be exported.")
    model = WholeModel(chain, run.classifier.network).eval()
    notes = {"whitelight_format": str(MODEL_VERSION), "classes": json.dumps(run.classes)}
    sizes = [{0: torch.export.Dim("batch")}]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with (
        written_whole(out) as partial,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        program = torch.export.export(model, (example[:2].clone(),), dynamic_shapes=sizes)
        if not as_onnx:
            program.example_inputs = None
            torch.export.save(program, partial, extra_files=notes)
            return
        onnx = torch.onnx.export(program, output_names=["logits"], verbose=False)
        assert onnx is not None
        onnx.model.metadata_props.update(notes)
        onnx.save(partial, external_data=False)
