"""A folder for each class, with or without train, val and test folders above them."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from ..cache import Cache, Tensors
from .base import Data, Source, Split
from .decoding import as_size, read_images

# HEIC and JPEG XL need a Pillow plug-in: listed, they get an error instead of being left out.
SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
Entry = os.DirEntry[str]


def _visible(folder: str | Path) -> list[Entry]:
    with os.scandir(folder) as found:
        entries = [e for e in found if not e.name.startswith((".", "__MACOSX", "@eaDir"))]
    return sorted(entries, key=lambda entry: unicodedata.normalize("NFC", entry.name))


def _images_under(folder: str) -> Iterator[Entry]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _images_under(entry.path)
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry


def _subfolders(folder: str | Path) -> dict[str, str]:
    """The paths of the subfolders that hold images, by name."""
    entries = _visible(folder)
    if stray := [e.path for e in entries if e.name.lower().endswith(SUFFIXES) and e.is_file()]:
        raise ValueError(f"{stray[0]} has no class: put each image in its class's folder.")
    folders = [e for e in entries if e.is_dir() and any(_images_under(e.path))]
    named = {unicodedata.normalize("NFC", entry.name): entry.path for entry in folders}
    if len(named) < len(folders):
        raise ValueError(f"{folder} has two folders whose names differ only in their encoding.")
    if not named:
        raise ValueError(f"{folder} holds no folders with images in them.")
    return named


def _find_splits(root: Path) -> dict[str, str | Path]:
    folders = _subfolders(root)
    splits = {SPLIT_NAMES.get(name.lower()): path for name, path in folders.items()}
    if None in splits and not any(_has_subfolders(path) for name, path in splits.items() if name):
        return {"train": root}  # classes, one of which may be called "train" or "test"
    if None in splits or "train" not in splits or len(splits) < len(folders):
        raise ValueError(
            f"{root} holds {', '.join(folders)}. It must hold either class folders, "
            "or train with at most one val and one test folder."
        )
    return {name: path for name, path in splits.items() if name}


def _has_subfolders(folder: str) -> bool:
    return any(entry.is_dir() for entry in _visible(folder))


class Folder(Source):
    """Image files in a folder for each class. They are decoded once, and then come from the cache.

    Args:
        root: Holds the class folders, or `train` and perhaps `val` and `test`, which hold them.
        size: One side or (height, width). Images are scaled to cover it and cut at the centre.
            Without it, all must have the same size.
        channels: 3 for colour, 1 for grey.
    """

    def __init__(
        self, root: str | Path, size: int | Sequence[int] | None = None, *, channels: int = 3
    ) -> None:
        if channels not in (1, 3):
            raise ValueError(f"channels must be 1 or 3, got {channels!r}.")
        self.root, self.size, self.channels = Path(root).expanduser(), as_size(size), channels

    def read(self, cache: Cache) -> Data:
        if not self.root.is_dir():
            raise ValueError(f"{self.root} is not a folder.")
        tree = {name: _subfolders(path) for name, path in _find_splits(self.root.resolve()).items()}
        classes = sorted({name for folders in tree.values() for name in folders})
        splits = {}
        for split, folders in tree.items():
            found = {
                classes.index(name): list(_images_under(path)) for name, path in folders.items()
            }
            files = [entry for entries in found.values() for entry in entries]
            labels = np.repeat(list(found), [len(entries) for entries in found.values()])
            splits[split] = Split(self._images(files, cache), torch.from_numpy(labels))
        return Data(splits, classes)

    def _images(self, files: list[Entry], cache: Cache) -> torch.Tensor:
        # The change time moves even when a tool that replaces a file keeps its modification time.
        stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Entry.stat, files)]
        paths = [entry.path for entry in files]
        key = f"{self.size} {self.channels} {paths!a} {np.array(stamps).tobytes().hex()}"

        def decode() -> Tensors:
            return {"images": torch.from_numpy(read_images(paths, self.channels, self.size))}

        return cache.get("folder", key, decode)["images"]
