"""Which files of a folder are images, and which split and class each one is in."""

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from .split_names import UNLABELLED, splits_among

# HEIC and JPEG XL need a Pillow plug-in: listed, they get an error instead of being left out.
SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
)
HIDDEN = (".", "__MACOSX", "@eaDir")
ANNOTATIONS = "val_annotations.txt"  # Tiny ImageNet's: a line for each file, with its class
WRAPPERS = ("images", "unknown")  # folders that hold a split's unlabelled images
STATE_SPLITS = 'Or say which folders to read, such as splits={"train": "fit", "test": "holdout"}.'

Labelled = list[tuple[str, str | None]]  # each file's path and class


@dataclass
class Tree:
    """A folder, with only those folders in it that hold images."""

    path: str
    files: list[str] = field(default_factory=list)  # at any depth, in order of their names
    loose: list[str] = field(default_factory=list)  # those of them that lie in no inner folder
    folders: dict[str, "Tree"] = field(default_factory=dict)

    def class_folders(self) -> dict[str, "Tree"]:
        if self.loose and self.folders:
            raise ValueError(f"{self.loose[0]} has no class: put each image in its class's folder.")
        return self.folders


def _scan(folder: str) -> Tree:
    with os.scandir(folder) as found:
        entries = [(unicodedata.normalize("NFC", e.name), e) for e in found]
    tree = Tree(folder)
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        if name.startswith(HIDDEN):
            continue
        if not entry.is_dir():
            if name.lower().endswith(SUFFIXES):
                tree.files.append(entry.path)
                tree.loose.append(entry.path)
        elif (inner := _scan(entry.path)).files:
            if name in tree.folders:
                raise ValueError(f"{folder} has two folders whose names differ only in encoding.")
            tree.folders[name] = inner
            tree.files += inner.files
    return tree


def list_images(folder: str | Path) -> list[str]:
    """The paths of a folder's image files, at any depth and in order, without hidden ones."""
    return _scan(os.fspath(folder)).files


def _tree_at(folder: Path) -> Tree:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    if not (tree := _scan(str(folder.resolve()))).files:
        raise ValueError(f"{folder} holds no images, and no folders with images in them.")
    return tree


def _undoubled(tree: Tree) -> Tree:
    """Unpacking an archive often gives photos/photos/."""
    name = Path(tree.path).name
    return _undoubled(tree.folders[name]) if list(tree.class_folders()) == [name] else tree


def _in_classes(folders: dict[str, Tree]) -> Labelled:
    return [(path, name) for name, tree in folders.items() for path in tree.files]


def _annotated(tree: Tree, annotations: Path) -> Labelled:
    lines = map(str.split, annotations.read_text("utf-8-sig").splitlines())
    classes = {words[0]: words[1] for words in lines if len(words) > 1}
    names = [path.rpartition(os.sep)[2] for path in tree.files]
    if odd := classes.keys() ^ set(names):
        raise ValueError(f"{annotations} and the images beside it differ in {min(odd)}.")
    return [(path, classes[name]) for path, name in zip(tree.files, names, strict=True)]


def _in_split(tree: Tree, trained: set[str | None]) -> Labelled:
    """The files of a split's folder. `trained` has the classes of the training split."""
    tree = _undoubled(tree)
    if (annotations := Path(tree.path, ANNOTATIONS)).exists():
        return _annotated(tree, annotations)
    names = list(tree.folders)
    wrapped = len(names) == 1 and (names[0].lower() in WRAPPERS or splits_among(names))
    if not names or (wrapped and names[0] not in trained):
        return [(path, None) for path in tree.files]
    return _in_classes(tree.folders)


def _in_splits(trees: list[tuple[str, Tree]], train: Labelled) -> dict[str, Labelled]:
    files = {"train": train}
    for split, tree in sorted(trees, key=lambda pair: pair[0] != "train"):
        if split == UNLABELLED:
            train += [(path, None) for path in tree.files]
        else:
            files.setdefault(split, []).extend(_in_split(tree, {name for _, name in train}))
    return files


def _split_folders(tree: Tree) -> list[tuple[str, Tree]]:
    if tree.loose:
        raise ValueError(f"{tree.loose[0]} is in no split's folder.")
    splits = splits_among(tree.folders)
    if "train" not in splits.values() or len(set(splits.values())) < len(tree.folders):
        raise ValueError(
            f"{tree.path} holds {', '.join(tree.folders)}. Where there are splits, there must be "
            f"one train folder, at most one val and one test folder, and no other. {STATE_SPLITS}"
        )
    return [(split, tree.folders[name]) for name, split in splits.items()]


def _splits_within_classes(classes: dict[str, Tree]) -> dict[str, Labelled]:
    files: dict[str, Labelled] = {"train": []}
    for name, tree in classes.items():
        for split, inner in _split_folders(tree):
            files.setdefault(split, []).extend(_in_classes({name: inner}))
    return files


def files_by_split(root: Path, stated: dict[str, list[str]] | None) -> dict[str, Labelled]:
    """Each split's files, from the folders that are `stated`, or by the folders' names."""
    if stated:
        return _in_splits([(s, _tree_at(root / path)) for s in stated for path in stated[s]], [])
    tree = _undoubled(_tree_at(root))
    folders, splits = tree.folders, splits_among(tree.folders)
    if not folders:
        return _in_splits([("train", tree)], [])
    # A class may be called train too, but then it has no folders within, and other classes beside.
    if len(set(splits.values())) == len(folders) or any(folders[name].folders for name in splits):
        return _in_splits(_split_folders(tree), [])
    if any(len(set(splits_among(inner.folders).values())) > 1 for inner in folders.values()):
        return _splits_within_classes(folders)
    # Beside classes, valid (as against invalid) and test1, test2 are classes too.
    beside = {
        name: split
        for name, split in splits.items()
        if split != "train" and name.lower() != "valid" and not name[-1].isdigit()
    }
    classes = {name: inner for name, inner in folders.items() if name not in beside}
    return _in_splits([(beside[name], folders[name]) for name in beside], _in_classes(classes))
