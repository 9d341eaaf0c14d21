"""One form for a table, whether it is a parquet or CSV file, a frame or a Hugging Face data set."""

import csv
import io
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from PIL import Image

PARQUET = (".parquet", ".pq")
DELIMITERS = ",;\t|"


@dataclass
class Sheet:
    name: str  # for errors
    columns: dict[str, Any]  # Arrow arrays; or lists, of Pillow images or NumPy arrays
    class_names: dict[str, list[str]] = field(default_factory=dict)  # where a column has them
    folder: Path = Path()  # where its file names start from

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def is_numbered(name: str) -> bool:
    """Whether a column is named as those of pixels are: pixel0, 1x1, 0."""
    return name[-1:].isdigit() and not name.startswith("Unnamed:")  # pandas' saved index


def is_text(column: Any) -> bool:
    return getattr(column, "type", None) in (pa.string(), pa.large_string(), pa.string_view())


def _from_arrow(table: pa.Table, name: str, folder: Path = Path()) -> Sheet:
    sheet = Sheet(name, dict(zip(table.column_names, table.columns, strict=True)), folder=folder)
    notes = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for key, feature in notes.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            sheet.class_names[key] = list(map(str, feature["names"]))
    for key, column in sheet.columns.items():
        if pa.types.is_dictionary(column.type):  # pandas' categories
            if is_text(categories := column.combine_chunks().dictionary):
                sheet.class_names[key] = categories.to_pylist()
            sheet.columns[key] = column.cast(column.type.value_type)
    return sheet


def from_object(table: Any, name: str) -> Sheet:
    """From an Arrow table, a Hugging Face `Dataset` or a pandas frame."""
    if isinstance(table, pa.Table):
        return _from_arrow(table, name)
    if hasattr(table, "with_format") and hasattr(table, "__len__"):
        rows = table.with_format("arrow")[:]  # in the order of any shuffle or selection
        return _from_arrow(rows.replace_schema_metadata(table.features.arrow_schema.metadata), name)
    if not hasattr(table, "iloc"):
        raise ValueError(
            "A table must be a path, a pandas frame, an Arrow table or a Hugging Face Dataset, "
            f"not {type(table).__name__}."
        )
    first = table.iloc[0] if len(table) else {}
    held = [key for key, cell in first.items() if isinstance(cell, Image.Image | np.ndarray)]
    try:
        plain = pa.Table.from_pandas(table.drop(columns=held), preserve_index=False)
    except pa.ArrowException as error:
        raise ValueError(f"Can't read {name}: {error}") from error
    sheet = _from_arrow(plain, name)
    sheet.columns |= {str(key): list(table[key]) for key in held}
    return sheet


def from_file(path: Path, *, has_header: bool) -> Sheet:
    """From a parquet or CSV file."""
    try:
        if path.suffix.lower() not in PARQUET:
            return Sheet(str(path), _csv_columns(path, has_header), folder=path.parent)
        with pyarrow.parquet.ParquetFile(path, memory_map=True) as file:
            return _from_arrow(file.read(), str(path), path.parent)
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        not_utf8 = isinstance(error, UnicodeError) or "UTF8" in str(error)
        cause = 'it is not UTF-8 text. Save it as "CSV UTF-8".' if not_utf8 else str(error)
        raise ValueError(f"Can't read {path}: {cause[:300]}") from error


def _first_line(path: Path, has_header: bool) -> tuple[str, list[str]]:
    """The delimiter, and the columns' names, which are their positions if there is no header."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as file:
        line, second = file.readline(), file.readline()
    delimiter = max(DELIMITERS, key=line.count)
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    if not has_header:
        return delimiter, [str(position) for position in range(len(cells))]
    repeated = any(count > 1 for cell, count in Counter(cells).items() if cell)
    titled = not any(cells[1:]) and (len(cells) > 1 or any(mark in second for mark in DELIMITERS))
    if repeated or titled or not any(cells):
        raise ValueError(
            f"its first line must name each column once, but is {line.strip()[:40]!r}. Remove any "
            "lines above the names. If it has no names, give the label's position: label=0."
        )
    return delimiter, [cell or f"Unnamed: {position}" for position, cell in enumerate(cells)]


def _csv_columns(path: Path, has_header: bool) -> dict[str, pa.ChunkedArray]:
    delimiter, names = _first_line(path, has_header)
    # Anything but pixels stays text, so that a file called 007 is found.
    texts = [name for name in names if not (is_numbered(name) and len(names) > 4)]
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=int(has_header), block_size=2**22),
        pyarrow.csv.ParseOptions(delimiter=delimiter),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string())),
    )
    columns = dict(zip(names, table.columns, strict=True))
    for name in texts:
        trimmed = pc.utf8_trim_whitespace(columns[name])
        columns[name] = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    # Spreadsheets save the empty rows and columns around their cells.
    if all(column.null_count for column in columns.values()):
        filled = np.any([column.is_valid() for column in columns.values()], axis=0)
        columns = {name: column.filter(filled) for name, column in columns.items()}
    return columns
