"""Labels are classes (N,), where −1 means none, or soft labels (N, K), where a zero row does."""

import torch.nn.functional as F
from torch import Tensor

UNLABELLED = -1


def is_labelled(labels: Tensor) -> Tensor:
    return labels != UNLABELLED if labels.ndim == 1 else labels.any(1)


def hard_labels(labels: Tensor) -> Tensor:
    """Each image's class, which for a soft label is the one with the most weight."""
    return labels if labels.ndim == 1 else labels.argmax(1).where(is_labelled(labels), UNLABELLED)


def cross_entropies(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Each image's loss (N,), which is 0 if it has no label. It never waits for the device."""
    losses = F.cross_entropy(
        logits.float() if logits.itemsize < 4 else logits,
        labels,
        ignore_index=UNLABELLED,
        reduction="none",
        label_smoothing=smoothing,
    )
    return losses if labels.ndim == 1 else losses * is_labelled(labels)  # smoothing fills zero rows
