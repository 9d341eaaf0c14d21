"""Finding the image files that a table names."""

import os
import unicodedata
from functools import cached_property
from pathlib import Path

from ..split_names import splits_among
from ..tree import list_images


class ImageFiles:
    """The images in a folder, at any depth. A name may leave out their folders and suffix."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ValueError(f"{folder} is not a folder.")
        self.start = os.path.join(folder.resolve(), "")  # noqa: PTH118

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in list_images(self.start):
            name = unicodedata.normalize("NFC", path.rpartition(os.sep)[2])
            for key in (name, name.rpartition(".")[0]):
                files.setdefault(key, []).append(path)
        return files

    def find(self, name: str, split: str, table: str) -> str:
        name = name.replace("\\", "/")
        if "/" in name and os.path.isfile(path := os.path.join(self.start, name)):  # noqa: PTH113, PTH118
            return path
        folder, _, last = unicodedata.normalize("NFC", name).rpartition("/")
        found = self._by_name.get(last, [])
        if folder:
            found = [path for path in found if Path(path).parent.match(folder)]
        if len(found) > 1:  # such as train/1.png and test/1.png
            found = [path for path in found if split in self._splits_above(path)] or found
        if len(found) == 1:
            return found[0]
        problem = f"could be {found[0]} or {found[1]}" if found else f"is not in {self.start}"
        raise ValueError(
            f"{table} names the image {name!r}, which {problem}. Give the images' folder as "
            'images="…", or the column of their files as image="…".'
        )

    def _splits_above(self, path: str) -> list[str]:
        return list(splits_among(path.removeprefix(self.start).split(os.sep)[:-1]).values())  # noqa: PTH206
