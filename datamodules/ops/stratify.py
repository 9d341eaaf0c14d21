"""Random choices of rows that keep each class's share."""

import numpy as np
import torch
from torch import Tensor


def shuffle_classes(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, class after class and shuffled within each.

    Beside them, each one's place within its class, and the size of that class.
    """
    # RandomState's stream is frozen, so a choice is the same in every NumPy release.
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    rows = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sizes = np.unique(labels, return_counts=True)[1]
    places = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return rows, places, np.repeat(sizes, sizes)


def stratified_order(labels: np.ndarray, seed: int, *, spare_last: bool = False) -> np.ndarray:
    """All rows, in an order that takes from each class at the pace of its size.

    With `spare_last`, one row of each class is kept for the very end.
    """
    rows, places, sizes = shuffle_classes(labels, seed)
    progress = np.where(spare_last & (places == sizes - 1), np.inf, (places + 0.5) / sizes)
    return rows[np.argsort(progress, kind="stable")]


def stratified_split(labels: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """The rows to keep and the rows to hold out, both ascending. `size` is a share or a count."""
    total = len(labels)
    count = max(1, round(size * total)) if 0 < size < 1 else int(size)
    if count > total - len(labels.unique()):
        raise ValueError(
            f"val_size={size} holds out {count:,} of {total:,} images, "
            "which leaves a class with none to train on."
        )
    order = stratified_order(labels.numpy(), 0, spare_last=True)
    return torch.from_numpy(np.sort(order[count:])), torch.from_numpy(np.sort(order[:count]))
