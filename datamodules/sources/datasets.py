"""Any map-style data set, read once into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from ..storage.cache import Cache
from .base import SPLITS, Data, Source, Split
from .decoding import Decoder, as_size
from .depth import as_range
from .labels import encode_labels
from .layouts import channels_first, check_layout, infer_layout
from .stacking import Stack, name_in

IMAGE_KEYS = ("image", "img")
LABEL_KEYS = ("label", "target", "labels")


def _image_and_label(item: Any) -> tuple[Any, Any]:
    """The label is None if the item is an image alone."""
    if isinstance(item, Mapping):
        keys = [key for key in IMAGE_KEYS if key in item][:1]
        keys += [key for key in LABEL_KEYS if key in item][:1]
        if not keys or keys[0] not in IMAGE_KEYS or len(keys) < min(len(item), 2):
            raise ValueError(
                f"A data set must give (image, label), or a dict with those two keys, not "
                f"{list(item)}. sources.Table(dataset, image=…, label=…) reads other columns."
            )
        item = [item[key] for key in keys]
    if not isinstance(item, tuple | list):
        return item, None
    return item[0], item[1] if len(item) > 1 else None


def _class_names(dataset: Any) -> tuple[str, ...] | None:
    features = getattr(dataset, "features", None)
    if isinstance(features, Mapping):  # Hugging Face's
        label = next((features[key] for key in LABEL_KEYS if key in features), None)
        names = getattr(label, "names", None)
    else:
        names = getattr(dataset, "classes", None)
    return None if names is None else tuple(map(str, names))


class Datasets(Source):
    """Map-style data sets whose items are (image, label), with Pillow images, arrays or tensors.

    Args:
        train, val, test: The data sets. They must not augment, since each is read only once.
            One whose items are images alone has no labels.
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
            indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
            by_name = isinstance(dataset, Mapping) and 0 not in dataset
            if not indexed or by_name or hasattr(dataset, "iloc"):
                raise ValueError(
                    f"{name} must be a map-style data set, with a length and indexing by number. "
                    "sources.Table reads a pandas frame or a DatasetDict."
                )
            if len(dataset) == 0:
                raise ValueError(f"The {name} split is empty.")
        self.pixel_range, self.layout = as_range(pixel_range), check_layout(layout)
        self.size = as_size(size)
        self._decoder = Decoder(None, self.size, self.pixel_range and self.pixel_range[1])

    def read(self, cache: Cache) -> Data:
        counts = {name: len(dataset) for name, dataset in self.datasets.items()}
        stack, labels, start = Stack(sum(counts.values()), partial(name_in, counts)), {}, 0
        for name, count in counts.items():
            found = self._read_split(name, stack, start)
            if any(label is not None for label in found):
                labels[name] = np.array(found)
            start += count
        data = stack.as_data(counts, self.pixel_range)
        if isinstance(_image_and_label(self.datasets["train"][0])[0], Image.Image):
            data = _grey_as_one_channel(data)
        return data.with_labels(*encode_labels(labels, self._classes(labels)))

    def _classes(self, labels: dict[str, np.ndarray]) -> list[str] | None:
        if len({_class_names(self.datasets[name]) for name in labels} - {None}) > 1:
            raise ValueError(
                "The data sets have different `classes`, so their labels mean different things. "
                "For folders, sources.Folder matches the classes by name."
            )
        names = _class_names(self.datasets["train"])
        relabelled = getattr(self.datasets["train"], "target_transform", None) is not None
        if not names or relabelled or any(values.dtype.kind == "U" for values in labels.values()):
            return None
        return list(names)

    def _read_item(self, name: str, index: int) -> tuple[np.ndarray, Any]:
        """The image (C, H, W), and its label."""
        image, label = _image_and_label(self.datasets[name][index])
        if not (label is None or isinstance(label, int | str)):
            label = np.asarray(label)
        if isinstance(image, Image.Image):
            return self._decoder(image), label
        if self.size:
            raise ValueError(
                "`size` needs Pillow images. For arrays, put a Resize in the data set."
            )
        batch = np.asarray(image)[None]
        return channels_first(batch, self.layout or infer_layout(batch.shape), name)[0], label

    def _read_split(self, name: str, stack: Stack, start: int) -> list[Any]:
        """Put the images into the stack from row `start` on, and return their labels."""
        count, labels, samples = len(self.datasets[name]), [], {}
        for index in tqdm(range(count), f"Reading {name}", leave=False, disable=None):
            image, label = self._read_item(name, index)
            stack.put(start + index, image)
            labels.append(label)
            if index % max(1, count // 32) == 0:
                samples[index] = image.copy()
        for index, image in samples.items():
            if not np.array_equal(self._read_item(name, index)[0], image, equal_nan=True):
                raise ValueError(
                    f"The {name} data set gives another image each time, and reading it once would "
                    "freeze that augmentation. Move its random transforms to `augment`."
                )
        return labels


def _grey_as_one_channel(data: Data) -> Data:
    """torchvision's data sets turn grey files into RGB, which would treble the whitening's size."""
    chunks = (chunk for split in data.splits.values() for chunk in split.images.split(256))
    if not all((chunk == chunk[:, :1]).all() for chunk in chunks):
        return data
    grey = {name: Split(split.images[:, :1].contiguous()) for name, split in data.splits.items()}
    return replace(data, splits=grey)
