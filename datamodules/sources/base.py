"""What every source gives."""

import re
from dataclasses import dataclass

from torch import Tensor

from ..storage.cache import Cache

SPLITS = ("train", "val", "test")


@dataclass
class Split:
    images: Tensor  # (N, C, H, W): uint8, or float32 in 0–1 where 8 bits would lose detail
    labels: Tensor  # (N,) int64, indices into the class names
    on_disk: bool = False  # memory-mapped, so worth prefetching


def _bare(name: str) -> str:
    """Without case, separators or leading zeros."""
    return re.sub(r"[\s_]|(?<=\w)-|(?<![\d.])0+(?=\d)", "", name.casefold())


def _spellings(name: str) -> set[str]:
    bare = _bare(name)
    return {bare, f"{bare}s", f"{bare}es", bare.removesuffix("s"), bare.removesuffix("es")}


@dataclass
class Data:
    splits: dict[str, Split]  # "train", and "val" and "test" where the source has them
    classes: list[str]
    preprocessed: bool = False  # the images are whitened floats, not pixels

    def __post_init__(self) -> None:
        shape = tuple(self.splits["train"].images.shape[1:])
        for name, split in self.splits.items():
            if len(split.images) != len(split.labels):
                raise ValueError(
                    f"The {name} split has {len(split.images):,} images "
                    f"but {len(split.labels):,} labels."
                )
            if split.images.numel() == 0:
                raise ValueError(f"The {name} split is empty.")
            if split.images.shape[1:] != shape:
                raise ValueError(
                    f"The {name} images have shape {tuple(split.images.shape[1:])}, "
                    f"but the train images have shape {shape}."
                )
            if not 0 <= split.labels.min() <= split.labels.max() < len(self.classes):
                raise ValueError(
                    f"The {name} split has labels outside its {len(self.classes)} classes."
                )
        if len(present := self.splits["train"].labels.unique()) < 2:
            raise ValueError(
                f"The train split has a single class, {self.classes[int(present[0])]!r}; "
                "it needs two or more."
            )
        self._check_spellings()

    def _classes_in(self, split: str) -> set[str]:
        return {self.classes[label] for label in self.splits[split].labels.unique().tolist()}

    def _check_spellings(self) -> None:
        """As two classes, train/cat and test/Cats would give an accuracy that means nothing."""
        present = {split: self._classes_in(split) for split in self.splits}
        trained = present.pop("train")
        for split, here in present.items():
            missing = {_bare(name): name for name in trained - here}
            for name in sorted(here - trained):
                if same := _spellings(name) & missing.keys():
                    raise ValueError(
                        f"The class {name!r} of the {split} split is called "
                        f"{missing[min(same)]!r} in the train split. Give it one name."
                    )


class Source:
    """A subclass writes `read`."""

    _data: Data | None = None

    def read(self, cache: Cache) -> Data:
        raise NotImplementedError

    def load(self, cache: Cache | None = None) -> Data:
        """The splits, downloaded and decoded at the first call."""
        if self._data is None:
            self._data = self.read(cache or Cache())
        return self._data
