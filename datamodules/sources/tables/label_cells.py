"""From tables' label columns to class indices and names."""

import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa

from ..labels import NO_LABEL, encode_labels
from .cells import as_array, filled
from .sheets import Sheet, is_text

MISSING = ("na", "n/a", "#n/a", "nan", "null")  # as R, Excel and others write it among numbers


def _labels(sheet: Sheet, name: str | None) -> np.ndarray:
    """Objects (N,), with None for an empty cell; or soft labels (N, K)."""
    if name is None:
        return np.full(len(sheet), None)
    column = sheet.columns[name]
    if isinstance(column, list) or pa.types.is_nested(column.type):
        return as_array(filled(sheet, name), f"the column {name!r} of {sheet.name}")
    return np.array(column.to_pylist(), object)


def _known_names(chosen: list[tuple[Sheet, str]]) -> list[str] | None:
    """The class names that the tables carry, in their order."""
    known = [sheet.class_names[name] for sheet, name in chosen if name in sheet.class_names]
    texts = [sheet.columns[name] for sheet, name in chosen if is_text(sheet.columns[name])]
    if known and texts:
        found = (name for column in texts for name in column.drop_null().unique().to_pylist())
        return list(dict.fromkeys([*(name for names in known for name in names), *found]))
    if any(names != known[0] for names in known):
        raise ValueError(
            "The tables have different class names, so their labels differ in meaning."
        )
    return known[0] if known else None


def _whole_number(text: str) -> int | None:
    try:
        number = float(text)
    except ValueError:
        return None
    # Python reads 1_2 as twelve, and past 2⁵³ floats no longer tell integers apart.
    return int(number) if number.is_integer() and abs(number) < 2**53 and "_" not in text else None


def _check_for_slips(counts: Counter[str], numbers: dict[str, int]) -> None:
    """Labels in tables are typed by hand, and a slip would silently become a class."""
    remedy = "Correct it, or list the classes that you mean in `classes`."
    words = sorted(counts.keys() - numbers.keys() - {t for t in counts if t.lower() in MISSING})
    lone = [word for word in words if counts[word] == 1]
    if lone and sum(counts[text] for text in numbers) > counts.total() / 2:
        raise ValueError(f"The labels are numbers, but one is {lone[0]!r}. {remedy}")
    spelt: dict[str, str] = {}
    for word in (unicodedata.normalize("NFC", word) for word in words):
        bare = unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
        if len(bare) > 1 and spelt.setdefault(bare, word) != word:  # a and A may be two letters
            raise ValueError(f"The label {word!r} is also spelt {spelt[bare]!r}. {remedy}")


def _typed(cells: dict[str, np.ndarray], *, check: bool) -> dict[str, np.ndarray]:
    """Numbers in place of text, if that is what all the text says."""
    counts = Counter(c for values in cells.values() for c in values.flat if isinstance(c, str))
    numbers = {text: n for text in counts if (n := _whole_number(text)) is not None}
    if check:
        _check_for_slips(counts, numbers)
    if not numbers or any(text.lower() not in MISSING for text in counts.keys() - numbers.keys()):
        return cells
    meaning = dict.fromkeys(counts) | numbers
    return {split: np.array([meaning.get(c, c) for c in cells[split]], object) for split in cells}


def read_labels(
    splits: dict[str, list[tuple[Sheet, str | None]]], classes: list[str] | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each split's labels, from its sheets and their label columns, and the classes' names."""
    cells = {s: np.concatenate([_labels(*pair) for pair in pairs]) for s, pairs in splits.items()}
    known = _known_names([(sheet, key) for pairs in splits.values() for sheet, key in pairs if key])
    if not known:
        cells = _typed(cells, check=classes is None)
    given = {s: np.array([cell is not None for cell in cells[s]]) for s in cells}
    found = {s: cells[s][given[s]] for s in cells if given[s].any()}
    labels, names = encode_labels(found, classes or known)
    for split, values in labels.items():
        if not given[split].all():
            labels[split] = np.full(len(given[split]), NO_LABEL)
            labels[split][given[split]] = values
    return labels, names
