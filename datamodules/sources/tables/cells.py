"""From a table's cells to arrays and encoded images."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .sheets import Sheet, is_text


def filled(sheet: Sheet, name: str) -> Any:
    """The column, which must have no empty cell."""
    column = sheet.columns[name]
    if not isinstance(column, list) and column.null_count:
        row = pc.index(column.is_null(), True).as_py() + 1
        raise ValueError(f"Row {row} of {sheet.name} has nothing in the column {name!r}.")
    return column


def as_array(column: Any, where: str) -> np.ndarray:
    """(N, …), from a column of arrays or of nested lists."""
    if isinstance(column, list):
        if len({np.shape(cell) for cell in column}) > 1:
            raise ValueError(f"The arrays in {where} must all have the same shape.")
        return np.array(column)
    values = column.combine_chunks()
    if isinstance(values, pa.FixedShapeTensorArray):
        return np.asarray(values.to_numpy_ndarray())
    values, shape = getattr(values, "storage", values), [len(values)]
    while pa.types.is_nested(values.type):
        if len(lengths := pc.list_value_length(values).unique()) != 1:
            raise ValueError(f"The lists in {where} must all have the same length.")
        values, shape = values.flatten(), [*shape, lengths[0].as_py()]
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


def pixel_rows(sheet: Sheet, names: list[str]) -> np.ndarray:
    """(N, values), from a column for each."""
    columns = [_numbers(sheet, name) for name in names]
    batches = pa.table(columns, names).to_batches()
    rows = np.concatenate([batch.to_tensor().to_numpy() for batch in batches if len(batch)])
    if rows.dtype.kind == "f" and 1 < rows.max() < 2**31 and (rows == rows.round()).all():
        return rows.astype(np.int32)  # a spreadsheet may write 255 as 255.0
    return rows


def _numbers(sheet: Sheet, name: str) -> pa.ChunkedArray:
    column = filled(sheet, name)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        return column.cast(pa.uint8() if is_text(column) else pa.float32())
    except pa.ArrowException as error:
        raise ValueError(
            f"The column {name!r} of {sheet.name} must hold pixels as plain numbers, "
            f"such as 128 or 0.5. {error}"
        ) from error


def as_images(rows: np.ndarray, shape: tuple[int, ...] | None, where: str) -> np.ndarray:
    """(N, *shape). Without a `shape`, flat rows are square grey images."""
    count = rows[0].size
    if shape is None and rows.ndim > 2:
        return rows
    if math.prod(shape := shape or (math.isqrt(count),) * 2) != count:
        raise ValueError(
            f"{where} has {count:,} values for each image, which don't make {shape}. Give their "
            "shape in the order that they stand in, such as shape=(32, 32, 3) or (3, 32, 32)."
        )
    return rows.reshape(-1, *shape)


def images_or_names(column: Any) -> list[Any]:
    """Each cell as a Pillow image, as an image's bytes (not copied), or as a file's name."""
    if isinstance(column, list):
        return column
    if is_text(column) or pa.types.is_primitive(column.type):
        return list(map(str, column.to_pylist()))
    is_struct = pa.types.is_struct(column.type)
    contents = pc.struct_field(column, "bytes") if is_struct else column
    cells = [memoryview(cell.as_buffer()) if cell.is_valid else None for cell in contents]
    if not contents.null_count:
        return cells
    paths = pc.struct_field(column, "path").to_pylist()  # Hugging Face may hold only these
    return [str(path) if cell is None else cell for cell, path in zip(cells, paths, strict=True)]
