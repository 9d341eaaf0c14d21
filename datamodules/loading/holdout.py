"""The validation split, which is the same for every seed."""

import numpy as np
import torch
from torch import Tensor


def check_val_size(size: float) -> None:
    is_count = isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 0
    if not (is_count or (isinstance(size, float) and 0 <= size < 1)):
        raise ValueError(f"val_size must be a fraction below 1 or a count, got {size!r}.")


def stratified_split(labels: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """The rows to keep and the rows to hold out, both ascending, with equal class shares."""
    total = len(labels)
    count = max(1, round(size * total)) if 0 < size < 1 else int(size)
    sizes = np.bincount(labels.numpy())
    if count > total - np.count_nonzero(sizes):
        raise ValueError(
            f"val_size={size} holds out {count:,} of {total:,} images, "
            "which leaves a class with none to train on."
        )
    # RandomState's stream is frozen, so the split is the same in every NumPy release.
    shuffled = np.random.RandomState(0).permutation(total)
    by_class = shuffled[np.argsort(labels.numpy()[shuffled], kind="stable")]
    place = np.arange(total) - np.repeat(sizes.cumsum() - sizes, sizes)
    class_size = np.repeat(sizes, sizes)
    # Take from all classes at the same pace, and never a class's last image.
    urgency = np.where(place == class_size - 1, np.inf, (place + 0.5) / class_size)
    order = by_class[np.argsort(urgency, kind="stable")]
    return torch.from_numpy(np.sort(order[count:])), torch.from_numpy(np.sort(order[:count]))
