"""From labels as people keep them to class indices and names."""

import re
import unicodedata

import numpy as np

NO_LABEL = -1


def _from_rows(labels: np.ndarray, name: str) -> np.ndarray:
    """(N,) indices if the rows (N, K) are one-hot, else the rows as soft labels."""
    if labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all():
        if (several := labels.sum(1) > 1).any():
            raise ValueError(
                f"The {name} labels have shape {labels.shape}, but are not one-hot: image "
                f"{several.argmax()} has several classes. Give one label for each image."
            )
        return np.where(labels.any(1), labels.argmax(1), NO_LABEL)
    if labels.dtype.kind != "f":
        raise ValueError(
            f"The {name} labels have shape {labels.shape}, but are not one-hot, "
            f"and soft labels must be floats, not {labels.dtype}."
        )
    if not (finite := np.isfinite(labels).all(1)).all():
        raise ValueError(f"The soft label of image {finite.argmin()} of {name} is not finite.")
    return labels.astype(np.float32)


def _plain(labels: np.ndarray, name: str) -> np.ndarray:
    """(N,) int64, (N,) text, or (N, K) float32."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2:
        return _from_rows(labels, name)
    if labels.ndim != 1:
        raise ValueError(f"The {name} labels must be one for each image, not shape {labels.shape}.")
    if labels.dtype.kind == "O":  # as pandas keeps them
        missing = [i for i, label in enumerate(labels) if label is None or label != label]  # noqa: PLR0124
        if missing:
            raise ValueError(f"Image {missing[0]} of the {name} split has no label: give it -1.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "SU":
        texts = labels.tolist() if labels.dtype.kind == "U" else np.char.decode(labels).tolist()
        return np.array([unicodedata.normalize("NFC", text) for text in texts])
    whole = np.isfinite(labels) & (labels == np.round(labels.astype(np.float64)))
    if not whole.all():
        index = whole.argmin()
        raise ValueError(
            f"Image {index} of the {name} split has label {labels[index]}, which is no class. "
            "Use -1 for an image without a label."
        )
    return labels.astype(np.int64)


def encode_labels(
    labels: dict[str, np.ndarray], classes: list[str] | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each split's class indices or soft labels, and the names of the classes.

    The classes of all splits are numbered together, in sorted order or in that of `classes`.
    Beside `classes` or soft labels, integers are indices already.
    """
    plain = {name: _plain(values, name) for name, values in labels.items()}
    if widths := [values.shape[1] for values in plain.values() if values.ndim == 2]:
        classes = classes or [str(column) for column in range(widths[0])]
    distinct = {
        name: np.unique(values, return_inverse=True)
        for name, values in plain.items()
        if values.ndim == 1
    }
    found = {value for values, _ in distinct.values() for value in values.tolist()}
    if found != {-1, 1} or widths or len(classes or found) != 2:  # else two classes, as for an SVM
        found -= {NO_LABEL, str(NO_LABEL)}
    if len({type(value) for value in found}) > 1:
        raise ValueError("Some splits are labelled with names and others with numbers.")

    if classes is None or NO_LABEL in found:
        classes = classes or [str(value) for value in sorted(found)]
        numbers = {value: number for number, value in enumerate(sorted(found))}
    else:
        numbers = {key: number for number, name in enumerate(classes) for key in (number, name)}
    if unknown := found - numbers.keys():
        raise ValueError(f"The label {min(unknown)!r} is outside the {len(classes)} `classes`.")
    for name, (values, places) in distinct.items():
        indices = [numbers[value] if value in found else NO_LABEL for value in values.tolist()]
        plain[name] = np.array(indices, np.int64)[places]
    return plain, classes


def _bare(name: str) -> str:
    """Without case, separators or leading zeros."""
    return re.sub(r"[\s_]|(?<=\w)-|(?<![\d.])0+(?=\d)", "", name.casefold())


def _spellings(name: str) -> set[str]:
    bare = _bare(name)
    return {bare, f"{bare}s", f"{bare}es", bare.removesuffix("s"), bare.removesuffix("es")}


def check_spellings(classes_by_split: dict[str, set[str]]) -> None:
    """As two classes, train/cat and test/Cats would give an accuracy that means nothing."""
    trained = classes_by_split["train"]
    for split, here in classes_by_split.items():
        missing = {_bare(name): name for name in trained - here}
        for name in sorted(here - trained):
            if same := _spellings(name) & missing.keys():
                raise ValueError(
                    f"The class {name!r} of the {split} split is called "
                    f"{missing[min(same)]!r} in the train split. Give it one name."
                )
