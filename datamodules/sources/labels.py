"""From labels as people keep them to class indices and names."""

import unicodedata

import numpy as np


def _one_per_image(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.ndim == 2 and 1 in labels.shape and (labels.shape[1] == 1 or labels.sum() != 1):
        labels = labels.ravel()  # a column, or MATLAB's row
    if labels.ndim == 2:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
            raise ValueError(f"The {name} labels have shape {labels.shape}, but are not one-hot.")
        labels = labels.argmax(1)
    if labels.ndim != 1:
        raise ValueError(f"The {name} labels must be one for each image, not shape {labels.shape}.")
    if labels.dtype.kind == "O":  # as pandas keeps them
        missing = [i for i, label in enumerate(labels) if label is None or label != label]  # noqa: PLR0124
        if missing:
            raise ValueError(f"Image {missing[0]} of the {name} split has no label.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "SU":
        texts = labels.tolist() if labels.dtype.kind == "U" else np.char.decode(labels).tolist()
        return np.array([unicodedata.normalize("NFC", text) for text in texts])
    whole = np.isfinite(labels) & (labels == np.round(labels.astype(np.float64)))
    if not whole.all():
        index = whole.argmin()
        raise ValueError(
            f"Image {index} of the {name} split has label {labels[index]}, which is no class."
        )
    return labels.astype(np.int64)


def encode_labels(
    labels: dict[str, np.ndarray], classes: list[str] | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Number the classes of all splits together, in sorted order or in that of `classes`."""
    plain = {name: _one_per_image(values, name) for name, values in labels.items()}
    kinds = {values.dtype.kind for values in plain.values() if len(values)}
    if len(kinds) > 1:
        raise ValueError("Some splits are labelled with names and others with numbers.")
    if classes is not None and kinds != {"U"}:
        return plain, classes
    found = np.unique(np.concatenate(list(plain.values())))
    classes = classes or [str(value) for value in found]
    if unknown := set(map(str, found)) - set(classes):
        raise ValueError(f"The label {min(unknown)!r} is not in `classes`.")
    numbers = {name: number for number, name in enumerate(classes)}
    place = np.array([numbers[str(value)] for value in found], dtype=np.int64)
    return {name: place[np.searchsorted(found, values)] for name, values in plain.items()}, classes
