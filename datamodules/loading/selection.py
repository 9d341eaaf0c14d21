"""Training on a subset of the images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..ops.arguments import check_choice, check_integer
from ..ops.stratify import shuffle_classes, stratified_order
from ..sources import NO_LABEL


@dataclass(frozen=True, kw_only=True)
class Select:
    """Which training images to keep. They are chosen after the validation images are held out.

    Attributes:
        per_class: This many of each class.
        count: This many in all, with each class's share kept.
        indices: These rows of the source's training split.
        classes: Only these, by name or number, in every split. They are numbered anew from 0, in
            the source's order. It can stand beside one of the three above.
        seed: Decides the choice. With the same seed, a larger subset holds a smaller one.
        fit_on: The statistics come from what is trained on ("subset"), or from "all" training
            images.
        rest: The other training images are left out ("drop"), or stay as "unlabelled".
    """

    per_class: int | None = None
    count: int | None = None
    indices: Any = None
    classes: Sequence[str | int] | None = None
    seed: int = 0
    fit_on: Literal["subset", "all"] = "subset"
    rest: Literal["drop", "unlabelled"] = "drop"

    def __post_init__(self) -> None:
        given = sum(value is not None for value in (self.per_class, self.count, self.indices))
        if given > 1 or (not given and self.classes is None):
            raise ValueError("Select needs one of per_class, count and indices, or classes.")
        for name, least in (("per_class", 1), ("count", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_integer(name, getattr(self, name), least))
        check_choice("fit_on", self.fit_on, ("subset", "all"))
        check_choice("rest", self.rest, ("drop", "unlabelled"))
        for name, kinds in (("indices", "iu"), ("classes", "iuU")):
            if (value := getattr(self, name)) is not None:
                array = np.asarray(value)
                if array.ndim != 1 or array.dtype.kind not in kinds:
                    wanted = "row numbers" if name == "indices" else "class names, or numbers"
                    raise ValueError(f"{name} must be a list of {wanted}, got {value!r}.")
                if len(np.unique(array)) < len(array):
                    raise ValueError(f"Select's {name} holds an entry twice.")
                object.__setattr__(self, name, tuple(array.tolist()))

    def class_numbers(self, names: list[str]) -> list[int]:
        """Those of the classes that are kept, ascending."""
        known = {key: n for n, name in enumerate(names) for key in (n, name)}
        if unknown := [key for key in self.classes or () if key not in known]:
            raise ValueError(
                f"There is no class {unknown[0]!r} to select. The classes are {names}."
            )
        return sorted(known[key] for key in self.classes or names)

    def choose(self, rows: np.ndarray, labels: np.ndarray, names: list[str]) -> np.ndarray:
        """The chosen ones among `rows`, ascending. `labels` are those of the whole split."""
        if self.indices is not None:
            return self._given_rows(rows, len(labels))
        if names:
            rows = rows[labels[rows] != NO_LABEL]
        if self.count is not None:
            if self.count > len(rows):
                raise ValueError(f"count is {self.count:,}, but there are {len(rows):,} to select.")
            rows = rows[stratified_order(labels[rows], self.seed)[: self.count]]
        if self.per_class is not None:
            if not names:
                raise ValueError("per_class needs labels, and this source has none. Give a count.")
            order, places, sizes = shuffle_classes(labels[rows], self.seed)
            if self.per_class > sizes.min():
                raise ValueError(
                    f"per_class is {self.per_class:,}, but the class "
                    f"{names[labels[rows[order[sizes.argmin()]]]]!r} has {sizes.min():,} training "
                    "images, once the validation images are held out."
                )
            rows = rows[order[places < self.per_class]]
        return np.sort(rows)

    def _given_rows(self, rows: np.ndarray, total: int) -> np.ndarray:
        if missing := np.setdiff1d(self.indices, rows).tolist():
            if not all(0 <= row < total for row in missing):
                raise ValueError(f"Select's indices must be rows from 0 to {total - 1:,}.")
            raise ValueError(
                f"{len(missing):,} of Select's indices, such as {missing[0]}, are validation "
                "images. Pass val_size=0 to train on exactly these rows."
            )
        return np.sort(self.indices)
