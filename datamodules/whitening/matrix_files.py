"""Files that hold a mean and a whitening matrix: `.safetensors`, `.npz` and `.mat`.

Format 2 added the earlier steps with their settings, and `Factors` for a matrix too large to write.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy
import torch
from torch import Tensor

from ..storage.versions import check_format_version
from .earlier_steps import Described

FORMAT_VERSION = 2
SUFFIXES = (".safetensors", ".npz", ".mat")


@dataclass
class MatrixFile:
    """A map of images of `shape` (C, H, W), flattened in `order`.

    Attributes:
        arrays: `mean` and `matrix` for (x − mean) @ matrix. Or `mean`, a `scale` for each channel,
            and the fields of `Factors`, which apply to (x − mean) · scale.
        applies_to: What x must be, in words.
        earlier_steps: The same, for checking.
        needs_float64: We write float64 only where float32's rounding errors would grow too large.
    """

    arrays: dict[str, Tensor] = field(repr=False)
    order: str | None = None
    shape: tuple[int, ...] | None = None
    applies_to: str | None = None
    earlier_steps: Described | None = None
    needs_float64: bool = False


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def write_matrix_file(path: Path, contents: MatrixFile) -> None:
    arrays: dict[str, Any] = {k: v.contiguous().numpy() for k, v in contents.arrays.items()}
    arrays["shape"] = np.array(contents.shape)
    notes: dict[str, Any] = {
        "whitelight_format": str(FORMAT_VERSION),
        "order": contents.order,
        "applies_to": contents.applies_to,
        "earlier_steps": json.dumps(contents.earlier_steps),
    }
    if _suffix(path) == ".safetensors":
        safetensors.numpy.save_file(arrays, path, notes)
        return
    with path.open("wb") as file:
        if _suffix(path) == ".npz":
            np.savez(file, **arrays, **notes)
        else:
            scipy.io.savemat(file, arrays | notes)


def _read_entries(path: Path) -> dict[str, Any]:
    if _suffix(path) == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    if _suffix(path) == ".mat":
        return {k: v for k, v in scipy.io.loadmat(path).items() if not k.startswith("__")}
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.load_file(path) | (file.metadata() or {})


def read_matrix_file(path: Path, mean_key: str, matrix_key: str) -> MatrixFile:
    try:
        entries = {name: np.asarray(value) for name, value in _read_entries(path).items()}
    except Exception as error:  # each of the three libraries has its own kinds
        raise ValueError(f"Can't read {path}: {error}") from error
    keys, ours = {"mean": mean_key, "matrix": matrix_key}, "whitelight_format" in entries
    if ours:
        check_format_version(path, int(entries["whitelight_format"].item()), FORMAT_VERSION)
    if ours and "vectors" in entries:
        keys = {name: name for name in ("mean", "vectors", "scale", "gains", "rotation")}
    if not all(key in entries for key in keys.values()):
        raise ValueError(
            f"{path} holds {sorted(entries)}, not {' and '.join(map(repr, keys.values()))}. "
            "Name its arrays with mean_key and matrix_key."
        )
    arrays = {name: torch.from_numpy(entries[key].astype(np.float64)) for name, key in keys.items()}
    mean, matrix, *_ = arrays.values()
    if matrix.ndim != 2 or len(matrix) != mean.numel():
        raise ValueError(
            f"{path}: the matrix must have one row for each of the mean's {mean.numel()} values, "
            f"but its shape is {tuple(matrix.shape)}."
        )
    if not all(array.isfinite().all() for array in arrays.values()):
        raise ValueError(f"{path} holds NaN or infinite values.")
    if not ours:
        return MatrixFile(arrays)
    shape = tuple(entries["shape"].flatten().tolist())
    steps = json.loads(entries["earlier_steps"].item()) if "earlier_steps" in entries else None
    order, applies_to = entries["order"].item(), entries["applies_to"].item()
    needs_float64 = entries[keys["mean"]].dtype == np.float64
    return MatrixFile(arrays, order, shape, applies_to, steps, needs_float64)
