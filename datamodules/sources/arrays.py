"""Images that are already arrays: in memory, in an `.npz`, or memory-mapped from `.npy`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..storage.cache import Cache
from . import pixels
from .base import SPLITS, Data, Source, Split
from .labels import encode_labels

EXPORT_VERSION = 1  # of the `.npz` that `whitelight export-data` writes

Pair = tuple[Any, Any]  # images, and labels or None


def _open(path: Path) -> Any:
    try:
        loaded = np.load(path.expanduser(), mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except Exception as error:  # NumPy and zipfile have many kinds
        cause = "it is no NumPy file of plain numbers or text" if "pickle" in str(error) else error
        raise ValueError(f"Can't read {path}: {cause}") from error


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, str | Path):
        value = _open(Path(value))
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype == torch.bfloat16 else value
    try:
        array: np.ndarray = np.asanyarray(value)
    except ValueError as error:
        raise ValueError("The images of a split must all have the same shape.") from error
    return array


def _as_pair(split: Any, name: str) -> Pair:
    if isinstance(split, tuple | list) and len(split) == 2:
        return split[0], split[1]
    if isinstance(split, tuple):
        raise ValueError(f"{name} must be a pair (images, labels), or images alone.")
    return split, None


def _as_labels(labels: Any, count: int) -> np.ndarray:
    array = _as_array(labels)
    return array.T if array.shape == (1, count) else array  # MATLAB keeps them as a row


def _as_floats(images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name, values in images.items():
        if values.dtype.kind != "f":
            raise ValueError(f"Preprocessed images are floats, but {name} holds {values.dtype}.")
        pixels.found_range(values, name)  # which refuses NaN
    return {name: values.astype(np.float32, copy=False) for name, values in images.items()}


class Arrays(Source):
    """Pairs (images, labels) of arrays, tensors or `.npy` paths; or all splits from one `path`.

    Args:
        train, val, test: The splits: pairs, or images alone. Labels may be integers, strings, a
            column, one-hot or soft. The label −1 means none, unless all are −1 or 1.
        path: An `.npz`, or a folder of `.npy` files, with `x_train` and `y_train`, and the same
            for `val` and `test` if there are any.
        pixel_range: The values of black and white. Without it, floats must be in 0–1, and
            integers in 0–255 unless they are uint16.
        layout: "NCHW", "NHWC" or "NHW", where the shape leaves that open.
        classes: Names for the labels 0, 1, …. Without them, the labels that occur are numbered.
        preprocessed: The images are whitened already: floats that are served as they are.
    """

    def __init__(
        self,
        train: Any = None,
        test: Any = None,
        *,
        val: Any = None,
        path: str | Path | None = None,
        pixel_range: Sequence[float] | None = None,
        layout: str | None = None,
        classes: Sequence[str] | None = None,
        preprocessed: bool = False,
    ) -> None:
        given = zip(SPLITS, (train, val, test), strict=True)
        self.pairs = {name: _as_pair(split, name) for name, split in given if split is not None}
        if (path is None and train is None) or (path is not None and self.pairs):
            raise ValueError("Arrays needs either train=(images, labels) or a path.")
        if preprocessed and pixel_range is not None:
            raise ValueError("Preprocessed images are not pixels, so they take no pixel_range.")
        if layout not in (None, *pixels.LAYOUTS):
            raise ValueError(f"layout must be one of {', '.join(pixels.LAYOUTS)}, got {layout!r}.")
        if pixel_range is not None and not (
            np.shape(pixel_range) == (2,) and -np.inf < pixel_range[0] < pixel_range[1] < np.inf
        ):
            raise ValueError(f"pixel_range must be (black, white), rising, got {pixel_range!r}.")
        self.path, self.layout = None if path is None else Path(path).expanduser(), layout
        self.pixel_range = None if pixel_range is None else (pixel_range[0], pixel_range[1])
        self.classes = None if classes is None else [str(name) for name in classes]
        self.preprocessed = preprocessed

    def read(self, cache: Cache) -> Data:
        entries = {} if self.path is None else _entries(self.path)
        pairs = self.pairs or _pairs(entries, self.path)
        exported = "whitelight_format" in entries
        if exported and _as_array(entries["whitelight_format"]) > EXPORT_VERSION:
            raise ValueError(f"{self.path} was written by a newer whitelight. Upgrade to read it.")
        preprocessed = self.preprocessed or (exported and bool(_as_array(entries["preprocessed"])))
        stored_classes = _as_array(entries["classes"]).tolist() if exported else None

        images = {name: _as_array(x) for name, (x, _) in pairs.items()}
        layout = "NCHW" if exported else self.layout or pixels.infer_layout(images["train"].shape)
        images = {name: pixels.channels_first(x, layout, name) for name, x in images.items()}
        images = _as_floats(images) if preprocessed else self._as_pixels(images)
        labels = {n: _as_labels(y, len(images[n])) for n, (_, y) in pairs.items() if y is not None}
        classes = stored_classes if self.classes is None else self.classes
        if not exported:  # whose labels are indices already
            labels, classes = encode_labels(labels, classes)
        tensors = {name: torch.tensor(values) for name, values in labels.items()}
        splits = {
            name: Split(pixels.as_tensor(x), tensors.get(name), isinstance(x, np.memmap))
            for name, x in images.items()
        }
        return Data(splits, classes or [], preprocessed)

    def _as_pixels(self, images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        unchecked = [n for n, x in images.items() if x.dtype != np.uint8 or self.pixel_range]
        found = {name: pixels.found_range(images[name], name) for name in unchecked}
        largest = max((high for _, high in found.values()), default=0)
        result = dict(images)
        for name in unchecked:
            allowed = self.pixel_range or pixels.usual_range(images[name].dtype, largest)
            pixels.check_range(found[name], allowed, images[name].dtype, name)
            result[name] = pixels.rescale(images[name], allowed)
        return result


def _entries(path: Path) -> dict[str, Any]:
    entries = {file.stem: file for file in path.glob("*.npy")} if path.is_dir() else _open(path)
    if not isinstance(entries, dict):
        raise ValueError(f"{path} is one array: give the folder with x_train.npy and y_train.npy.")
    return {name.lower(): value for name, value in entries.items()}  # X_train is common


def _pairs(entries: dict[str, Any], path: Path | None) -> dict[str, Pair]:
    pairs = {}
    for split in SPLITS:
        spellings = [split, "valid", "validation"] if split == "val" else [split]
        word = next((w for w in spellings if f"x_{w}" in entries or f"y_{w}" in entries), split)
        missing = [key for key in (f"x_{word}", f"y_{word}") if key not in entries]
        if not missing:
            pairs[split] = entries[f"x_{word}"], entries[f"y_{word}"]
        elif len(missing) == 1 or split == "train":
            raise ValueError(f"{path} has no {missing[0]}; it holds {sorted(entries)}.")
    return pairs
