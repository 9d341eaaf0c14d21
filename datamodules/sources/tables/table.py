"""Images and labels in a table: parquet, CSV, a pandas frame or a Hugging Face data set."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from PIL import Image

from ...ops.arguments import check_integer
from ...storage.cache import Cache
from ..arrays import Arrays
from ..base import Data, Source
from ..caching import cached, stamps
from ..decoding import as_size
from ..depth import as_range
from ..layouts import check_layout
from ..split_names import StatedSplits, as_stated
from ..stacking import decode_splits
from . import cells
from .columns import image_columns, label_column
from .file_names import ImageFiles
from .files import tables_by_split
from .label_cells import read_labels
from .sheets import Sheet, from_file, from_object

Sheets = dict[str, list[Sheet]]  # of each split


class NamesFilesError(Exception):
    """The table names image files, so its own time stamps don't tell if its images have changed."""


class Table(Source):
    """A row for each image: its encoded bytes, its pixels, or the name of its file.

    Args:
        path: A parquet or CSV file; a folder of them, named for their splits; a pandas frame; an
            Arrow table; a Hugging Face `Dataset`; or a `DatasetDict` or a dict of any of these.
        test, val: The other splits' tables, where `path` is the training split's alone.
        image: The column of images or file names, where neither its type nor its name says it.
        label: The same for labels, or False for none. A position says that a CSV has no header.
        shape: Of a row's pixels, in their order: (H, W), (H, W, C) or (C, H, W). By default they
            are a square grey image.
        images: The folder with the files that the table names. By default, the table's own.
        splits: Each split's files within the folder `path`, as patterns, where names don't say it.
        size, channels: For encoded images and files, as in `Folder`. By default they keep theirs.
        pixel_range, layout, classes: As in `Arrays`.
    """

    def __init__(
        self,
        path: Any,
        test: Any = None,
        *,
        val: Any = None,
        image: str | int | None = None,
        label: str | int | Literal[False] | None = None,
        shape: Sequence[int] | None = None,
        images: str | Path | None = None,
        splits: StatedSplits | None = None,
        size: int | Sequence[int] | None = None,
        channels: int | None = None,
        pixel_range: Sequence[float] | None = None,
        layout: str | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        if shape is not None and np.shape(shape) not in ((2,), (3,)):
            raise ValueError(f"shape must be (H, W), (H, W, C) or (C, H, W), got {shape!r}.")
        self.path, self.test, self.val, self.splits = path, test, val, as_stated(splits)
        self.image, self.label = image, label
        self.shape = None if shape is None else tuple(check_integer("shape", n, 1) for n in shape)
        self.images = None if images is None else Path(images).expanduser()
        self.size = as_size(size)
        self.channels = None if channels is None else check_integer("channels", channels, 1)
        self.pixel_range, self.layout = as_range(pixel_range), check_layout(layout)
        self.classes = None if classes is None else [str(name) for name in classes]

    def read(self, cache: Cache) -> Data:
        tables = tables_by_split(self.path, {"val": self.val, "test": self.test}, self.splits)
        files = [table for split in tables.values() for table in split]
        if all(isinstance(file, Path) for file in files):
            key = f"{vars(self)!a} {tables!a} {stamps(files)}"
            with suppress(NamesFilesError):
                return cached(cache, "table", key, lambda: self._read(tables, None))
        return self._read(tables, cache)

    def _sheet(self, table: Any, split: str) -> Sheet:
        if isinstance(table, Path):
            return from_file(table, has_header=int not in (type(self.label), type(self.image)))
        return from_object(table, f"the {split} table")

    def _image_columns(self, sheet: Sheet) -> list[str]:
        return image_columns(sheet, self.image, self.label)

    def _has_pixels(self, sheet: Sheet) -> bool:
        """As opposed to encoded images, Pillow images or file names."""
        first, *more = self._image_columns(sheet)
        column = sheet.columns[first]
        if isinstance(column, list):
            return not isinstance(column[0], Image.Image)
        kind = getattr(column.type, "storage_type", column.type)
        return bool(more or (pa.types.is_nested(kind) and not pa.types.is_struct(kind)))

    def _read(self, tables: dict[str, list[Any]], cache: Cache | None) -> Data:
        """`cache` keeps the decoded images. It is None if the caller keeps the whole result."""
        sheets = {split: [self._sheet(t, split) for t in tables[split]] for split in tables}
        sheets = {split: list(filter(len, sheets[split])) for split in sheets}
        if empty := [split for split in sheets if not sheets[split]]:
            raise ValueError(f"The {empty[0]} split is empty.")
        first = sheets["train"][0]
        label = label_column(first, self.label, self._image_columns(first), required=True)
        data = self._pixels(sheets) if self._has_pixels(first) else self._decoded(sheets, cache)
        labelled = {
            split: [(sheet, self._label_like(label, sheet)) for sheet in sheets[split]]
            for split in sheets
        }
        return data.with_labels(*read_labels(labelled, self.classes))

    def _label_like(self, trained: str | None, sheet: Sheet) -> str | None:
        """A sheet's label column, given the first sheet's. It may have none, as Kaggle's tests."""
        if trained is None or trained in sheet.columns:
            return trained
        return label_column(sheet, self.label, self._image_columns(sheet), required=False)

    def _pixels(self, sheets: Sheets) -> Data:
        if self.size or self.channels:
            raise ValueError("`size` and `channels` are for encoded images. Pixels take `shape`.")
        names = self._image_columns(sheets["train"][0])

        def images_in(sheet: Sheet) -> np.ndarray:
            own = self._image_columns(sheet)
            if len(own) == 1:
                rows = cells.as_array(cells.filled(sheet, own[0]), sheet.name)
            else:  # in the training table's order, if they are the same columns
                rows = cells.pixel_rows(sheet, names if set(own) == set(names) else own)
            return cells.as_images(rows, self.shape, sheet.name)

        parts = {split: [images_in(sheet) for sheet in sheets[split]] for split in sheets}
        images: dict[str, Any] = {s: np.concatenate(p) if p[1:] else p[0] for s, p in parts.items()}
        return Arrays(**images, pixel_range=self.pixel_range, layout=self.layout).load()

    def _decoded(self, sheets: Sheets, cache: Cache | None) -> Data:
        files_in = functools.cache(ImageFiles)

        def images_in(sheet: Sheet, split: str) -> list[Any]:
            found = cells.images_or_names(cells.filled(sheet, self._image_columns(sheet)[0]))
            if not any(isinstance(cell, str) for cell in found):
                return found
            if cache is None:
                raise NamesFilesError
            find = files_in(self.images or sheet.folder).find
            return [find(c, split, sheet.name) if isinstance(c, str) else c for c in found]

        images = {
            s: [image for sheet in sheets[s] for image in images_in(sheet, s)] for s in sheets
        }
        return decode_splits(images, self.channels, self.size, self.pixel_range, cache)
