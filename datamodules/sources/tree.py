"""Which files of a folder are images, and which split and class each folder stands for."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

# HEIC and JPEG XL need a Pillow plug-in: listed, they get an error instead of being left out.
SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
)
# The word, within a name whose words are joined by underscores. It may run on, as in trainset.
SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))"
    r"(?=(?:set|data)*(?![a-z]))"
)
FILLER = re.compile(r"(set|data|split|images?|imgs?|files|folder|dir)*")

Entry = os.DirEntry[str]
Folders = dict[str, str]  # paths by name


def _visible(folder: str | Path) -> list[Entry]:
    with os.scandir(folder) as found:
        entries = [e for e in found if not e.name.startswith((".", "__MACOSX", "@eaDir"))]
    return sorted(entries, key=lambda entry: unicodedata.normalize("NFC", entry.name))


def images_under(folder: str | Path) -> Iterator[Entry]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from images_under(entry.path)
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry


def _subfolders(folder: str | Path) -> Folders:
    """Those that hold images, in a folder that must hold none of its own."""
    entries = _visible(folder)
    if stray := [e.path for e in entries if e.name.lower().endswith(SUFFIXES) and e.is_file()]:
        raise ValueError(f"{stray[0]} has no class: put each image in its class's folder.")
    folders = [e for e in entries if e.is_dir() and any(images_under(e.path))]
    named = {unicodedata.normalize("NFC", entry.name): entry.path for entry in folders}
    if len(named) < len(folders):
        raise ValueError(f"{folder} has two folders whose names differ only in their encoding.")
    if not named:
        raise ValueError(f"{folder} holds no folders with images in them.")
    # Unpacking an archive often gives photos/photos/.
    if list(named) == [Path(folder).name] and _inner_names(folders[0].path):
        return _subfolders(folders[0].path)
    return named


def _inner_names(folder: str) -> list[str]:
    return [entry.name for entry in _visible(folder) if entry.is_dir()]


def _splits_among(names: Iterable[str]) -> dict[str, str]:
    """The split that each name stands for, if any.

    Beside the split's word, a name may have filler (training_set) or what another split's name has
    too (birds_train, birds_test). So bullet_train and test_tube are classes.
    """
    found = {}
    for name in names:
        words = "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]", name)).lower()
        if match := SPLIT_WORD.search(words):
            found[name] = str(match.lastgroup), SPLIT_WORD.sub("", words).replace("_", "")
    rests = Counter(rest for _, rest in found.values())
    return {
        name: split
        for name, (split, rest) in found.items()
        if FILLER.fullmatch(rest) or rests[rest] > 1
    }


def _by_split(parent: str | Path, folders: Folders) -> Folders:
    splits = {split: folders[name] for name, split in _splits_among(folders).items()}
    if "train" not in splits or len(splits) < len(folders):
        raise ValueError(
            f"{parent} holds {', '.join(folders)}. Where there are splits, there must be one train "
            "folder, at most one val and one test folder, and no other beside them."
        )
    return splits


def class_folders(root: Path) -> dict[str, Folders]:
    """For each split, the folder of each class."""
    folders = _subfolders(root)
    inner = {name: _inner_names(path) for name, path in folders.items()}
    splits = _splits_among(folders)
    # A class may be called train too, but then it has no folders within.
    if len(set(splits.values())) == len(folders) or any(inner[name] for name in splits):
        return {split: _subfolders(path) for split, path in _by_split(root, folders).items()}
    if all(len(set(_splits_among(names).values())) < 2 for names in inner.values()):
        return {"train": folders}
    tree: dict[str, Folders] = {}  # the splits lie within the classes
    for name, path in folders.items():
        for split, folder in _by_split(path, _subfolders(path)).items():
            tree.setdefault(split, {})[name] = folder
    return tree
