"""A folder for each class, with or without train, val and test folders above them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..ops.arguments import check_integer
from ..storage.cache import Cache
from .base import Data, Source
from .decoding import as_size
from .depth import as_range
from .labels import NO_LABEL
from .split_names import StatedSplits, as_stated
from .stacking import decode_splits
from .tree import files_by_split


class Folder(Source):
    """Image files in a folder for each class. They are decoded once, and then come from the cache.

    Args:
        root: Holds the class folders, or `train` and perhaps `val` and `test`, which hold them.
            A split's folder that holds images alone has no labels.
        size: One side or (height, width). Images are scaled to cover it and cut at the centre.
            Without it, all must have the same size.
        channels: 3 for colour, 1 for grey, or the number of bands in TIFF files.
        pixel_range: The values of black and white, as in `Arrays`: (0, 4095) for 12 bits.
        splits: Each split's folder, or list of folders, within `root`, where names don't say it.
    """

    def __init__(
        self,
        root: str | Path,
        size: int | Sequence[int] | None = None,
        *,
        channels: int = 3,
        pixel_range: Sequence[float] | None = None,
        splits: StatedSplits | None = None,
    ) -> None:
        self.root, self.splits = Path(root).expanduser(), as_stated(splits)
        self.size, self.channels = as_size(size), check_integer("channels", channels, 1)
        self.pixel_range = as_range(pixel_range)

    def files(self) -> dict[str, list[str]]:
        """Each split's paths, in the order of its rows."""
        files = files_by_split(self.root, self.splits)
        return {split: [path for path, _ in found] for split, found in files.items()}

    def read(self, cache: Cache) -> Data:
        files = files_by_split(self.root, self.splits)
        classes = sorted({name for found in files.values() for _, name in found if name})
        numbers = {None: NO_LABEL} | {name: number for number, name in enumerate(classes)}
        labels = {s: np.array([numbers[name] for _, name in found]) for s, found in files.items()}
        paths = {split: [path for path, _ in found] for split, found in files.items()}
        data = decode_splits(paths, self.channels, self.size, self.pixel_range, cache)
        return data.with_labels(labels, classes)
