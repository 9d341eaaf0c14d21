"""Which columns of a table hold the images, and which the labels."""

import re
from typing import Any, Literal

import pyarrow as pa

from .sheets import Sheet, is_numbered, is_text

LABELS = ("label", "labels", "class", "target", "category", "y")
FILES = ("image", "img", "file", "filename", "path", "filepath", "imagepath", "imagename")
IDS = ("id", "imageid", "index", "unnamed", "indexlevel")

Choice = str | int | None  # a column's name or position, as the user gave it


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name)).lower()


def _called(sheet: Sheet, names: tuple[str, ...]) -> list[str]:
    return [key for key in sheet.columns if _letters(key) in names]


def _listed(sheet: Sheet) -> str:
    names = list(sheet.columns)
    return f"{sheet.name} has the columns {', '.join(names[:8])}{', …' * (len(names) > 8)}"


def _chosen(sheet: Sheet, choice: str | int) -> str | None:
    names = list(sheet.columns)
    if isinstance(choice, int) and str(choice) not in names:
        return names[choice] if -len(names) <= choice < len(names) else None
    same = [name for name in names if name.casefold() == str(choice).casefold()]
    return str(choice) if str(choice) in same else next(iter(same), None)


def _holds_images(column: Any) -> bool:
    """Whether each cell is an encoded image or an array."""
    if isinstance(column, list):
        return True
    kind = getattr(column.type, "storage_type", column.type)
    if pa.types.is_struct(kind):
        return "bytes" in kind.names
    return bool(pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))


def _in_order(pixels: list[str]) -> list[str]:
    """By their numbers, if only those differ. A sorted table has pixel10 before pixel2."""
    if len(set(map(_letters, pixels))) > 1:
        return pixels
    return sorted(pixels, key=lambda name: list(map(int, re.findall(r"\d+", name))))


def image_columns(sheet: Sheet, image: Choice, label: Choice | Literal[False]) -> list[str]:
    """One column of images or of file names, or a column for each pixel."""
    if image is not None:
        if (name := _chosen(sheet, image)) is None:
            raise ValueError(f"{_listed(sheet)}, but no {image!r}.")
        return [name]
    labels = _called(sheet, LABELS) if label is None or label is False else [_chosen(sheet, label)]
    columns = {name: column for name, column in sheet.columns.items() if name not in labels}
    texts = {name for name, column in columns.items() if is_text(column)}
    found = [name for name, column in columns.items() if _holds_images(column)]
    if len(found) > 1:
        found = [name for name in found if _letters(name) in FILES] or found
    found = found or [name for name in _called(sheet, FILES) if name in texts]
    pixels = [name for name in columns if is_numbered(name)]
    if not found and len(pixels) >= 4:
        return _in_order(pixels)
    found = found or [name for name in _called(sheet, IDS[:2]) if name in columns]
    if len(found) != 1:
        raise ValueError(f'{_listed(sheet)}. Say which holds the images or their files: image="…".')
    return found


def label_column(
    sheet: Sheet, label: Choice | Literal[False], images: list[str], *, required: bool
) -> str | None:
    """None if the table has no labels, which only one that isn't `required` to may lack."""
    if label is False:
        return None
    if label is not None:
        if (name := _chosen(sheet, label)) is None and required:
            raise ValueError(f"{_listed(sheet)}, but no {label!r}.")
        return name
    taken = {*images, *_called(sheet, IDS)}
    others = [name for name in sheet.columns if name not in taken]
    found = [name for name in others if _letters(name) in LABELS]
    found = found or [name for name in others if name in sheet.class_names] or others
    if len(found) > 1 or (not found and "0" in images and required):  # or it is among the pixels
        raise ValueError(
            f'{_listed(sheet)}. Say which holds the labels: label="…", or label=False for none.'
        )
    return found[0] if found else None
