"""Images that are already arrays: in memory, in an `.npz`, or memory-mapped from `.npy`."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..storage.cache import Cache
from ..storage.versions import check_format_version
from .base import SPLITS, Data, Source, Split
from .caching import cached, stamps
from .depth import Depth, Values, as_range, to_pixels
from .labels import encode_labels
from .layouts import as_tensor, channels_first, check_layout, infer_layout
from .split_names import WORDS

EXPORT_VERSION = 1  # of the `.npz` that `whitelight export-data` writes
KEYS = (("x_{}", "y_{}"), ("{}_images", "{}_labels"))  # as Keras has them, and as MedMNIST does

Pair = tuple[Any, Any]  # images, and labels or None


class Arrays(Source):
    """Pairs (images, labels) of arrays, tensors or `.npy` paths; or all splits from one `path`.

    Args:
        train, val, test: The splits: pairs, or images alone. Labels may be integers, strings, a
            column, one-hot or soft. The label −1 means none, unless all are −1 or 1.
        path: An `.npz`, or a folder of `.npy` files, with `x_train` and `y_train` (or
            `train_images` and `train_labels`), and the same for `val` and `test` if there are any.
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
        self.path = None if path is None else Path(path).expanduser()
        self.pixel_range, self.layout = as_range(pixel_range), check_layout(layout)
        self.classes = None if classes is None else [str(name) for name in classes]
        self.preprocessed = preprocessed

    def read(self, cache: Cache) -> Data:
        if (path := self.path) is None:
            return self._from_pairs(self.pairs)
        if not _is_compressed(path):
            return self._from_path(path)
        key = f"{stamps([path.resolve()])} {self.pixel_range} {self.layout} {self.classes!a}"
        return cached(cache, "arrays", f"{key} {self.preprocessed}", lambda: self._from_path(path))

    def _from_path(self, path: Path) -> Data:
        entries = _entries(path)
        if "whitelight_format" not in entries:
            return self._from_pairs(_pairs(entries, path))
        check_format_version(path, int(_as_array(entries["whitelight_format"])), EXPORT_VERSION)
        pairs = _pairs(entries, path)
        data = self._images(pairs, "NCHW", bool(_as_array(entries["preprocessed"])))
        labels = {name: _as_array(y) for name, (_, y) in pairs.items()}  # encoded already
        return data.with_labels(labels, self.classes or _as_array(entries["classes"]).tolist())

    def _from_pairs(self, pairs: dict[str, Pair]) -> Data:
        data = self._images(pairs, self.layout, self.preprocessed)
        labels = {
            name: _as_labels(y, len(data.splits[name].images))
            for name, (_, y) in pairs.items()
            if y is not None
        }
        return data.with_labels(*encode_labels(labels, self.classes))

    def _images(self, pairs: dict[str, Pair], layout: str | None, preprocessed: bool) -> Data:
        arrays = {name: _as_array(x) for name, (x, _) in pairs.items()}
        layout = layout or infer_layout(arrays["train"].shape)
        parts = [
            Values(channels_first(x, layout, name), name, f"Image {{}} of the {name} split".format)
            for name, x in arrays.items()
        ]
        if preprocessed:
            images, depth = [_as_floats(part) for part in parts], Depth()
        else:
            images, depth = to_pixels(parts, self.pixel_range)
        splits = {
            name: Split(as_tensor(x), on_disk=isinstance(x, np.memmap))
            for name, x in zip(arrays, images, strict=True)
        }
        return Data(splits, preprocessed=preprocessed, **depth._asdict())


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


def _as_floats(part: Values) -> np.ndarray:
    if part.images.dtype.kind != "f":
        raise ValueError(
            f"Preprocessed images are floats, but {part.name} holds {part.images.dtype}."
        )
    if max(map(abs, part.extremes)) > np.finfo(np.float32).max:
        raise ValueError(f"The {part.name} images hold values that are too large for float32.")
    return part.images.astype(np.float32, copy=False)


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


def _is_compressed(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist())
    except (OSError, zipfile.BadZipFile):  # no archive, or one whose fault `_open` will name
        return False


def _entries(path: Path) -> dict[str, Any]:
    entries = {file.stem: file for file in path.glob("*.npy")} if path.is_dir() else _open(path)
    if not isinstance(entries, dict):
        raise ValueError(f"{path} is one array: give the folder with x_train.npy and y_train.npy.")
    return {name.lower(): value for name, value in entries.items()}  # X_train is common


def _pairs(entries: dict[str, Any], path: Path) -> dict[str, Pair]:
    keys = {"train": ("x_train", "y_train")}
    for word, split in WORDS.items():
        for x, y in KEYS:
            if split in SPLITS and entries.keys() & {x.format(word), y.format(word)}:
                keys[split] = x.format(word), y.format(word)
    # Only a file of images alone has no labels: in any other, they may be under a misspelt key.
    unlabelled = entries.keys() == {x for x, _ in keys.values()}
    if not unlabelled and (
        missing := [k for pair in keys.values() for k in pair if k not in entries]
    ):
        raise ValueError(f"{path} has no {missing[0]}; it holds {sorted(entries)}.")
    return {split: (entries[x], entries.get(y)) for split, (x, y) in keys.items()}
