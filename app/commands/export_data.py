"""Write the whitened, unaugmented splits."""

import zipfile
from pathlib import Path

import numpy as np
import torch

from whitelight.datamodules.loading import BatchServer
from whitelight.datamodules.sources import EXPORT_VERSION
from whitelight.datamodules.storage import written_whole

from ..build.data import configured_server
from ..config.composing import compose

SUFFIXES = (".npz",)


def write_data(data: BatchServer, out: Path) -> None:
    """An `.npz` is a zip of `.npy` files, so the images can go into it batch by batch."""
    small = {
        "whitelight_format": np.array(EXPORT_VERSION),
        "preprocessed": np.array(bool(data.preprocess) or data.source.load().preprocessed),
        "classes": np.array(data.classes, dtype=str),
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


def main(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    write_data(configured_server(compose(overrides, config_dir), overrides), out)
    print(f"Wrote {out}")
