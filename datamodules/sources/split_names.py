"""The names by which folders, files and arrays say which split they hold."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .base import SPLITS

UNLABELLED = "unlabelled"  # more training images
WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("unlabelled", "unlabeled"), UNLABELLED),
}
FILLERS = (
    *("", "set", "data", "dataset", "split", "files", "folder", "dir"),
    *("image", "images", "img", "imgs", "labels"),
)

StatedSplits = Mapping[str, str | Sequence[str]]


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that stands for one. Only a name's letters count, in any case.

    Beside one of the `WORDS`, a name may have one of the `FILLERS` (training_set), or what the
    training split's name has too (birds_train, birds_test). So bullet_train is no split.
    """
    readings = []
    for name in names:
        letters = "".join(filter(str.isalpha, name)).lower()
        readings += [(name, WORDS[w], letters.replace(w, "", 1)) for w in WORDS if w in letters]
    of_training = {rest for _, split, rest in readings if split == "train"}
    shared = of_training & {rest for _, split, rest in readings if split != "train"}
    return {name: split for name, split, rest in readings if rest in FILLERS or rest in shared}


def as_stated(splits: StatedSplits | None) -> dict[str, list[str]] | None:
    """A user's `splits=`, with a list of paths for each split."""
    if splits is None:
        return None
    if not isinstance(splits, Mapping) or "train" not in splits or not set(splits) <= set(SPLITS):
        raise ValueError(
            "splits must give the path of train, and perhaps of val and test, "
            f'such as {{"train": "fit", "test": "holdout"}}, got {splits!r}.'
        )
    given = {split: splits[split] for split in SPLITS if split in splits}
    return {
        split: [str(path) for path in ([paths] if np.ndim(paths) == 0 else paths)]
        for split, paths in given.items()
    }
