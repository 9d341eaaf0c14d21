"""Files that hold a mean and a whitening matrix: `.safetensors`, `.npz` and `.mat`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy
from numpy.typing import NDArray

FORMAT_VERSION = 1
PIXELS = "pixels in 0-1"
SUFFIXES = (".safetensors", ".npz", ".mat")


@dataclass
class MatrixFile:
    """The map (x − mean) @ matrix, for images of `shape` (C, H, W) flattened in `order`."""

    mean: NDArray[Any]
    matrix: NDArray[Any]
    order: str | None = None
    shape: tuple[int, ...] | None = None
    applies_to: str | None = None


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def write_matrix_file(
    path: Path, mean: NDArray[Any], matrix: NDArray[Any], *, applies_to: str
) -> None:
    """Write `mean` (C, H, W) and `matrix`. `applies_to` tells a reader what x must be."""
    arrays: dict[str, Any] = {
        "mean": mean.flatten(),
        "matrix": np.ascontiguousarray(matrix),
        "shape": np.array(mean.shape),
    }
    notes: dict[str, Any] = {
        "whitelight_format": str(FORMAT_VERSION),
        "order": "CHW",
        "applies_to": applies_to,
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
    if mean_key not in entries or matrix_key not in entries:
        raise ValueError(
            f"{path} holds {sorted(entries)}, not {mean_key!r} and {matrix_key!r}. "
            "Name its arrays with mean_key and matrix_key."
        )
    mean, matrix = entries[mean_key].astype(np.float64), entries[matrix_key].astype(np.float64)
    if matrix.ndim != 2 or len(matrix) != mean.size:
        raise ValueError(
            f"{path}: the matrix must have one row for each of the mean's {mean.size} values, "
            f"but its shape is {matrix.shape}."
        )
    if not (np.isfinite(mean).all() and np.isfinite(matrix).all()):
        raise ValueError(f"{path} holds NaN or infinite values.")
    if "whitelight_format" not in entries:
        return MatrixFile(mean, matrix)
    if int(entries["whitelight_format"].item()) > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer whitelight. Upgrade to read it.")
    shape = tuple(entries["shape"].flatten().tolist())
    return MatrixFile(mean, matrix, entries["order"].item(), shape, entries["applies_to"].item())
