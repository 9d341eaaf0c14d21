"""What a network made of each image of a split, from which every score follows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from .labels import UNLABELLED, cross_entropies, hard_labels


class Predictions(NamedTuple):
    """Each field has one entry for each image, in the split's order."""

    labels: Tensor  # the true class, or −1
    classes: Tensor  # the predicted class
    confidences: Tensor  # its probability
    losses: Tensor
    in_top5: Tensor  # whether the true class is among the five likeliest
    tta_classes: Tensor  # the predicted class with test-time augmentation

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor, tta_logits: Tensor | None = None) -> "Predictions":
        """One batch's, from logits (N, K), on their device."""
        logits, truth = logits.float(), hard_labels(labels)
        classes = logits.argmax(1)
        top5 = logits.topk(min(5, logits.shape[1])).indices
        return cls(
            labels=truth,
            classes=classes,
            confidences=logits.softmax(1).amax(1),
            losses=cross_entropies(logits, labels),
            in_top5=(top5 == truth[:, None]).any(1),
            tta_classes=classes if tta_logits is None else tta_logits.argmax(1),
        )

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """One after the other, on the CPU."""
        return cls(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))

    def of_all_ranks(self) -> "Predictions":
        """The whole split's, where rank r of R has evaluated images r, r + R, r + 2R, …"""
        shards = [self] * dist.get_world_size()
        dist.all_gather_object(shards, self)
        turns = torch.cat([torch.arange(len(shard.labels)) for shard in shards])
        return self.joined(shards).select(turns.argsort(stable=True))

    def select(self, images: Tensor) -> "Predictions":
        return Predictions(*(field[images] for field in self))

    def labelled(self) -> "Predictions":
        return self.select(self.labels != UNLABELLED)

    def scores(self, *, tta: bool) -> dict[str, float]:
        """Means over the labelled images. Without any there are no scores."""
        known = self.labelled()
        values = {
            "loss": known.losses,
            "accuracy": known.classes == known.labels,
            "accuracy_top5": known.in_top5,
        }
        if tta:
            values["accuracy_tta"] = known.tta_classes == known.labels
        return {name: (v.sum() / len(v)).item() for name, v in values.items() if len(v)}

    def class_accuracies(self, num_classes: int) -> Tensor:
        """(K,), with NaN for a class that has no image here."""
        known = self.labelled()
        right = known.labels[known.classes == known.labels].bincount(minlength=num_classes)
        return right.double() / known.labels.bincount(minlength=num_classes)

    def mistakes(self) -> Tensor:
        """The places of the images that were classified wrongly, the most confident first."""
        (wrong,) = torch.where((self.labels != UNLABELLED) & (self.classes != self.labels))
        return wrong[self.confidences[wrong].argsort(descending=True, stable=True)]
