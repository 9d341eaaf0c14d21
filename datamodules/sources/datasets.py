"""Any map-style data set, read once into arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from ..storage.cache import Cache
from .arrays import Arrays
from .base import SPLITS, Data, Source
from .decoding import as_size, to_array
from .pixels import allocate


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        images = [item[key] for key in ("image", "img") if key in item]
        labels = [item[key] for key in ("label", "target") if key in item]
        item = images[:1] + labels[:1]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise ValueError("A data set must give (image, label), or a dict with those two keys.")
    return item[0], item[1]


class Datasets(Source):
    """Map-style data sets whose items are (image, label), with Pillow images, arrays or tensors.

    Args:
        train, val, test: The data sets. They must not augment, since each is read only once.
        size: Brings Pillow images to one size, as in `Folder`.
        pixel_range, layout: As in `Arrays`.
    """

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        val: Any = None,
        size: int | Sequence[int] | None = None,
        pixel_range: Sequence[float] | None = None,
        layout: str | None = None,
    ) -> None:
        given = zip(SPLITS, (train, val, test), strict=True)
        self.datasets = {name: dataset for name, dataset in given if dataset is not None}
        for name, dataset in {"train": train, **self.datasets}.items():
            if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
                raise ValueError(
                    f"{name} must be a map-style data set, with a length and indexing."
                )
            if len(dataset) == 0:
                raise ValueError(f"The {name} split is empty.")
        self.size, self.pixel_range, self.layout = as_size(size), pixel_range, layout

    def read(self, cache: Cache) -> Data:
        pairs: dict[str, Any] = {name: self._read_split(name) for name in self.datasets}
        layout = self.layout
        if isinstance(_image_and_label(self.datasets["train"][0])[0], Image.Image):
            layout = "NCHW"
            if all((image == image[:1]).all() for x, _ in pairs.values() for image in x):  # grey
                pairs = {name: (images[:, :1], labels) for name, (images, labels) in pairs.items()}
        classes = self._class_names(pairs["train"][1])
        arrays = Arrays(**pairs, pixel_range=self.pixel_range, layout=layout, classes=classes)
        return arrays.read(cache)

    def _class_names(self, labels: np.ndarray) -> list[str] | None:
        names = [getattr(dataset, "classes", None) for dataset in self.datasets.values()]
        if len({tuple(known) for known in names if known is not None}) > 1:
            raise ValueError(
                "The data sets have different `classes`, so their labels mean different things. "
                "For folders, sources.Folder matches the classes by name."
            )
        relabelled = getattr(self.datasets["train"], "target_transform", None) is not None
        if names[0] is None or relabelled or labels.dtype.kind == "U":
            return None
        return list(names[0])

    def _read_item(self, name: str, index: int) -> tuple[np.ndarray, Any]:
        image, label = _image_and_label(self.datasets[name][index])
        if isinstance(image, Image.Image):
            return to_array(image, 3, self.size), label
        if self.size:
            raise ValueError(
                "`size` needs Pillow images. For arrays, put a Resize in the data set."
            )
        return np.asarray(image), label

    def _read_split(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.datasets[name])
        first, _ = self._read_item(name, 0)
        images, labels = allocate((count, *first.shape), first.dtype), []
        for index in tqdm(range(count), f"Reading {name}", leave=False, disable=None):
            image, label = self._read_item(name, index)
            if (image.shape, image.dtype) != (first.shape, first.dtype):
                raise ValueError(
                    f"Image {index} of the {name} split is {image.dtype} {image.shape}, but the "
                    f"first is {first.dtype} {first.shape}. Pass `size` for Pillow images."
                )
            images[index] = image
            labels.append(label if isinstance(label, int | str) else np.asarray(label))
        for index in range(0, count, max(1, count // 32)):
            if not np.array_equal(self._read_item(name, index)[0], images[index], equal_nan=True):
                raise ValueError(
                    f"The {name} data set gives another image each time, and reading it once would "
                    "freeze that augmentation. Move its random transforms to `augment`."
                )
        return images, np.array(labels)
