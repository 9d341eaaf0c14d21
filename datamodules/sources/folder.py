"""A folder for each class, with or without train, val and test folders above them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..storage.cache import Cache, Tensors
from .base import Data, Source, Split
from .decoding import as_size, read_images
from .tree import Entry, class_folders, images_under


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
        tree = class_folders(self.root.resolve())
        classes = sorted({name for folders in tree.values() for name in folders})
        splits = {}
        for split, folders in tree.items():
            found = {classes.index(name): list(images_under(folders[name])) for name in folders}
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
