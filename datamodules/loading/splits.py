"""Which of a source's rows make each split, after the holdout, the fold and the subset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from ..ops.stratify import shuffle_classes, stratified_split
from ..sources import NO_LABEL, SPLITS, Data, Split
from ..storage.fingerprints import digest
from .selection import Select


@dataclass(eq=False)
class SplitRows:
    """Some `rows` of a source's split, whose images train and val may share without a copy."""

    name: str  # of the source's split
    split: Split
    rows: np.ndarray  # ascending

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def hard_labels(self) -> np.ndarray:
        return np.asarray(self.split.hard_labels.numpy()[self.rows])

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.split.images, self.split.labels, torch.from_numpy(self.rows))

    def where(self, kept: np.ndarray) -> Self:
        return replace(self, rows=self.rows[kept])


@dataclass
class ChosenData:
    """What a DataModule serves of its source."""

    splits: dict[str, SplitRows]
    fit_on: SplitRows
    classes: list[str]
    preprocessed: bool


def check_holdout(val_size: float, fold: Sequence[int] | None) -> None:
    def is_count(value: object) -> bool:
        return (
            isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) >= 0
        )

    if not (is_count(val_size) or (isinstance(val_size, float) and 0 <= val_size < 1)):
        raise ValueError(f"val_size must be a fraction below 1 or a count, got {val_size!r}.")
    if fold is not None and not (
        np.shape(fold) == (2,) and all(map(is_count, fold)) and fold[1] > max(fold[0], 1)
    ):
        raise ValueError(f"fold must be (number from 0, folds), such as (0, 5), got {fold!r}.")


def _held_out(train: SplitRows, val_size: float, fold: Sequence[int] | None) -> np.ndarray:
    """A mask of the validation images. They all have labels, unless no image has one."""
    labelled = train.hard_labels != NO_LABEL
    eligible = np.flatnonzero(labelled | ~labelled.any())
    labels, mask = train.hard_labels[eligible], np.zeros(len(train), bool)
    if fold is None:
        mask[eligible[stratified_split(torch.from_numpy(labels), val_size)[1].numpy()]] = True
    elif fold[1] > len(labels):
        raise ValueError(f"There are {fold[1]} folds, but only {len(labels)} images.")
    else:
        mask[eligible[shuffle_classes(labels, 0)[0][fold[0] :: fold[1]]]] = True
    return mask


def _relabelled(split: Split, classes: list[int], total: int) -> Split:
    """With `classes` numbered from 0, and no label for the images of any other."""
    numbers = torch.full((total + 1,), NO_LABEL)  # the last entry is that of NO_LABEL itself
    numbers[classes] = torch.arange(len(classes))
    labels = numbers[split.hard_labels]
    if split.labels.ndim == 2:
        labels = split.labels[:, classes] * (labels != NO_LABEL)[:, None]
    return Split(split.images, labels, split.on_disk)


def _labelled_only_at(split: Split, rows: np.ndarray) -> Split:
    labels = torch.full_like(split.labels, NO_LABEL if split.labels.ndim == 1 else 0)
    labels[rows] = split.labels[rows]
    return Split(split.images, labels, split.on_disk)


def _select(data: ChosenData, subset: Select) -> ChosenData:
    splits, classes = dict(data.splits), data.classes
    if subset.classes is not None:
        numbers = subset.class_numbers(classes)
        for name, part in splits.items():
            splits[name] = replace(part, split=_relabelled(part.split, numbers, len(classes)))
            if name != "train":
                splits[name] = splits[name].where(np.isin(part.hard_labels, [*numbers, NO_LABEL]))
        classes = [classes[number] for number in numbers]
    train = splits["train"]
    chosen = subset.choose(train.rows, train.split.hard_labels.numpy(), classes)
    if not len(chosen):
        raise ValueError(f"{subset} leaves no image to train on.")
    if subset.rest == "drop":
        splits["train"] = replace(train, rows=chosen)
    else:
        splits["train"] = replace(train, split=_labelled_only_at(train.split, chosen))
    # The labels don't matter to a fit, so all subsets of the same images share one.
    fit_on = splits["train"] if (subset.fit_on, subset.rest) == ("subset", "drop") else data.fit_on
    kept = {name: part for name, part in splits.items() if len(part)}
    return ChosenData(kept, fit_on, classes, data.preprocessed)


def choose_data(
    data: Data, val_size: float, fold: Sequence[int] | None, subset: Select | None
) -> ChosenData:
    """Val is a fold if one is given, else the source's own, else held out of the training split."""
    splits = {
        name: SplitRows(name, split, np.arange(len(split.images)))
        for name, split in data.splits.items()
    }
    if fold is not None or (val_size and "val" not in splits):
        mask = _held_out(train := splits["train"], val_size, fold)
        splits |= {"train": train.where(~mask), "val": train.where(mask)}
    in_order = {name: splits[name] for name in SPLITS if name in splits}
    chosen = ChosenData(in_order, splits["train"], data.classes, data.preprocessed)
    return chosen if subset is None else _select(chosen, subset)
