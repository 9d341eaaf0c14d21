"""What every source gives, and the one method that a source has to write."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..storage.cache import Cache
from .labels import NO_LABEL, check_spellings

SPLITS = ("train", "val", "test")


class Split:
    """The images of one split, and their labels.

    Args:
        images: (N, C, H, W): uint8, or floats in 0–1 where 8 bits would lose detail.
        labels: (N,) indices into the class names, with −1 for an image that has no label; or
            (N, K) soft labels, with a row of zeros for such an image. By default all are −1.
        on_disk: The images are memory-mapped, so batches are worth reading ahead.
    """

    def __init__(self, images: Tensor, labels: Tensor | None = None, on_disk: bool = False) -> None:
        images = torch.as_tensor(images)
        labels = torch.full((len(images),), NO_LABEL) if labels is None else torch.as_tensor(labels)
        if images.ndim != 4 or not (images.dtype == torch.uint8 or images.is_floating_point()):
            raise ValueError(
                f"A Split's images must be (N, C, H, W), uint8 or floats, not {images.dtype} "
                f"{tuple(images.shape)}. sources.Arrays converts other arrays."
            )
        if labels.ndim != (2 if labels.is_floating_point() else 1):
            raise ValueError(
                f"A Split's labels must be (N,) integers or (N, K) floats, not {labels.dtype} "
                f"{tuple(labels.shape)}. sources.Arrays converts other labels."
            )
        self.images = images.float() if images.is_floating_point() else images
        self.labels = labels.float() if labels.is_floating_point() else labels.long()
        self.on_disk = on_disk

    @property
    def hard_labels(self) -> Tensor:
        """(N,) int64: each image's class, which for soft labels is the likeliest one, or −1."""
        if self.labels.ndim == 1:
            return self.labels
        return torch.where(self.labels.any(1), self.labels.argmax(1), NO_LABEL)


@dataclass
class Data:
    """All that a source has read."""

    splits: dict[str, Split]  # "train", and "val" and "test" where the source has them
    classes: list[str] = field(default_factory=list)  # empty if no image has a label
    preprocessed: bool = False  # the images are whitened floats, not pixels
    # How the source's own values became pixels, so that later images can be read alike:
    pixel_range: tuple[float, float] = (0, 255)  # its black and white
    pixel_type: str = "uint8"  # its NumPy type

    def __post_init__(self) -> None:
        if "train" not in self.splits or not set(self.splits) <= set(SPLITS):
            raise ValueError(
                f"The splits must be train, and perhaps val and test, not {list(self.splits)}."
            )
        for name, split in self.splits.items():
            self._check_images(name, split.images)
            self._check_labels(name, split.labels, len(split.images))
        check_spellings({name: self._classes_in(split) for name, split in self.splits.items()})

    def with_labels(self, labels: dict[str, np.ndarray], classes: list[str]) -> Self:
        """The same images with these labels. A split that `labels` leaves out has none."""
        tensors = {name: torch.tensor(values) for name, values in labels.items()}
        splits = {
            name: Split(split.images, tensors.get(name), split.on_disk)
            for name, split in self.splits.items()
        }
        return replace(self, splits=splits, classes=classes)

    def _check_images(self, name: str, images: Tensor) -> None:
        if images.numel() == 0:
            raise ValueError(f"The {name} split is empty.")
        if images.shape[1:] != (shape := self.splits["train"].images.shape[1:]):
            raise ValueError(
                f"The {name} images have shape {tuple(images.shape[1:])}, "
                f"but the train images have shape {tuple(shape)}."
            )

    def _check_labels(self, name: str, labels: Tensor, count: int) -> None:
        if len(labels) != count:
            raise ValueError(f"The {name} split has {count:,} images but {len(labels):,} labels.")
        if labels.ndim == 2 and labels.shape[1] != len(self.classes):
            raise ValueError(
                f"The {name} split's soft labels have {labels.shape[1]} columns, "
                f"but there are {len(self.classes)} classes."
            )
        if labels.ndim == 1 and not NO_LABEL <= labels.min() <= labels.max() < len(self.classes):
            raise ValueError(
                f"The {name} split has labels outside its {len(self.classes)} classes."
            )

    def _classes_in(self, split: Split) -> set[str]:
        counts = (split.hard_labels - NO_LABEL).bincount()[1:]
        return {self.classes[label] for label in counts.nonzero().flatten().tolist()}


class Source:
    """Where images come from. A subclass writes `read`."""

    _data: Data | None = None

    def __setattr__(self, name: str, value: object) -> None:
        """This package's sources check their settings once, and read once."""
        is_change = name in vars(self) or self._data is not None
        if is_change and name[0] != "_" and type(self).__module__.startswith(__package__):
            kind = type(self).__name__
            raise ValueError(f"A source's {name} can't be changed: make a new sources.{kind}.")
        super().__setattr__(name, value)

    def read(self, cache: Cache) -> Data:
        """Return the splits. `cache.get` can keep what is slow to decode for the next process."""
        raise NotImplementedError

    def load(self, cache: Cache | None = None) -> Data:
        """The splits, downloaded and decoded at the first call."""
        if self._data is None:
            self._data = self.read(cache or Cache())
        return self._data
