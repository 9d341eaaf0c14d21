"""Which files of a folder are images, and which split and class each folder stands for."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

# HEIC and JPEG XL need a Pillow plug-in: listed, they get an error instead of being left out.
SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
)
SPLIT_WORDS = {"train": "train(ing)?", "val": "val(id(ation)?)?", "test": "test(ing)?"}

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


def _inner_names(folder: str) -> set[str]:
    with os.scandir(folder) as found:
        return {entry.name for entry in found if entry.is_dir() and entry.name[0] != "."}


def _split_of(name: str, *, loosely: bool = False) -> str | None:
    """Loosely, the word may stand among others, as in seg_train, TestSet or val2017."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) if loosely else [name]
    ending = "(set|data)?" if loosely else ""
    for split, pattern in SPLIT_WORDS.items():
        if any(re.fullmatch(pattern + ending, word.lower()) for word in words):
            return split
    return None


def _are_splits(folders: Folders) -> bool:
    """A class may be called train or test_tube too, so what the folders hold counts as well."""
    inner = {name: _inner_names(path) for name, path in folders.items()}
    if all(map(_split_of, folders)) or any(_split_of(name) and inner[name] for name in folders):
        return True
    loose = {name: _split_of(name, loosely=True) for name in folders if inner[name]}
    return {"train"} < set(loose.values()) - {None}


def _by_split(parent: str | Path, folders: Folders) -> Folders:
    splits = {_split_of(name, loosely=True): path for name, path in folders.items()}
    if None in splits or "train" not in splits or len(splits) < len(folders):
        raise ValueError(
            f"{parent} holds {', '.join(folders)}. It must hold either class folders, "
            "or train with at most one val and one test folder."
        )
    return {split: path for split, path in splits.items() if split}


def class_folders(root: Path) -> dict[str, Folders]:
    """For each split, the folder of each class."""
    folders = _subfolders(root)
    if _are_splits(folders):
        return {split: _subfolders(path) for split, path in _by_split(root, folders).items()}
    if not all("train" in map(_split_of, _inner_names(path)) for path in folders.values()):
        return {"train": folders}
    tree: dict[str, Folders] = {}  # the splits lie within the classes
    for name, path in folders.items():
        for split, inner in _by_split(path, _subfolders(path)).items():
            tree.setdefault(split, {})[name] = inner
    return tree
