"""Which tables make each split."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base import SPLITS
from ..split_names import UNLABELLED, WORDS, splits_among
from ..tree import HIDDEN
from .sheets import PARQUET

TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


def tables_by_split(
    given: Any, others: dict[str, Any], stated: dict[str, list[str]] | None
) -> dict[str, list[Any]]:
    """Files' paths, or tables in memory. `others` are the splits that were given on their own."""
    if isinstance(given, str | Path):
        tables: dict[str, list[Any]] = _find(Path(given).expanduser().resolve(), stated)
    else:
        tables = _named(given if isinstance(given, Mapping) else {"train": given})
    for split, table in others.items():
        if table is not None:
            tables[split] = [_one(table)]
    tables["train"] += tables.pop(UNLABELLED, [])
    return {split: tables[split] for split in SPLITS if split in tables}


def _one(table: Any) -> Any:
    return Path(table).expanduser().resolve() if isinstance(table, str | Path) else table


def _named(tables: Mapping[str, Any]) -> dict[str, list[Any]]:
    splits = splits_among(tables)
    if "train" not in splits.values() or len(set(splits.values())) < len(tables):
        raise ValueError(
            f"The splits are {', '.join(tables)}. Give those to read, "
            'such as Table(tables["train"], test=tables["test"]).'
        )
    return {split: [_one(tables[name])] for name, split in splits.items()}


def _find(path: Path, stated: dict[str, list[str]] | None) -> dict[str, list[Path]]:
    """The files that the `stated` patterns match, or all, by their names."""
    if not path.exists():
        raise ValueError(f"{path} is not there.")
    if stated:
        return {split: _matching(path, patterns) for split, patterns in stated.items()}
    if path.is_file():
        return {"train": [path]}
    files = _tables_under(path)
    splits = _splits_of([file.relative_to(path) for file in files])
    found: dict[str | None, list[Path]] = {}
    for file, split in zip(files, splits, strict=True):
        found.setdefault(split if any(splits) else "train", []).append(file)
    if "train" not in found or None in found or not all(map(_are_shards, found.values())):
        listed = ", ".join(str(file.relative_to(path)) for file in files[:8]) or "no tables"
        raise ValueError(
            f"{path} holds {listed}. Give one parquet or CSV file, or say which files make each "
            'split, such as splits={"train": "full/train-*.parquet", "test": "test.parquet"}.'
        )
    return {str(split): files for split, files in found.items()}


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    files = []
    for pattern in patterns:
        if not (matches := sorted(folder.glob(pattern))):
            raise ValueError(f"No file in {folder} matches {pattern!r}.")
        files += matches
    return files


def _tables_under(folder: Path) -> list[Path]:
    """Its parquet files, or else its CSV files, but for a competition's sample submission."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
        tables = (name for name in names if name.lower().endswith(PARQUET + TEXT))
        files += [Path(parent, name) for name in tables if not name.startswith(HIDDEN)]
    files = sorted(file for file in files if "submission" not in file.name.lower())
    return [file for file in files if file.suffix.lower() in PARQUET] or files


def _splits_of(files: list[Path]) -> list[str | None]:
    """By each file's name (train.csv, mnist_train.csv, train-00000-of-00002-9f3a), or folder."""
    by_name = splits_among(file.name.split(".")[0] for file in files)

    def split_of(file: Path) -> str | None:
        stem = file.name.split(".")[0]
        words = [*stem.lower().split("-"), *(part.lower() for part in reversed(file.parent.parts))]
        return by_name.get(stem) or next((WORDS[word] for word in words if word in WORDS), None)

    return [split_of(file) for file in files]


def _are_shards(files: list[Path]) -> bool:
    in_one_folder = len({file.parent for file in files}) == 1
    return len(files) == 1 or (in_one_folder and files[0].suffix.lower() in PARQUET)
