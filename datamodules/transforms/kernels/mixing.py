"""`MixUp` and `CutMix`: each image and its label are mixed with the one before it in the batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.transforms import v2

from .builder import Builder, name_of
from .contract import Drawn, Kernel
from .erasing import Cover, edges_of
from .index_maps import pixel_grid
from .registry import Step, adapts, flatten, torchvision_classes, walk

MIXERS = v2.MixUp, v2.CutMix

Option = tuple[float, Any]  # a chance, and a mixer or None


@dataclass(eq=False)
class Mix(Kernel):
    """Each image picks an option: to blend, to cut, or, where its alpha is 0, to stay as it is."""

    image_size: tuple[int, ...]
    num_classes: int | None
    chances: np.ndarray
    alphas: np.ndarray
    cuts: np.ndarray
    blockwise = portable = False  # both would part images from their partners or their labels

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        picked = self.chances.cumsum()[:-1].searchsorted(rng.random(count), side="right")
        alphas = np.where(self.alphas > 0, self.alphas, 1)[picked]
        shares = rng.beta(alphas, alphas) * (self.alphas > 0)[picked]  # the partner's
        offsets = np.full(count, -1)
        offsets[0] = count - 1
        return offsets, shares, self.cuts[picked], rng.random((count, 2))

    def prepare(
        self, offsets: np.ndarray, shares: np.ndarray, cuts: np.ndarray, centres: np.ndarray
    ) -> tuple[Any, ...]:
        size = np.array(self.image_size)
        centres = np.floor(centres * size)
        reach = np.floor(np.sqrt(shares * cuts)[:, None] * size / 2)
        corner = np.maximum(centres - reach, 0)
        sides = np.minimum(centres + reach, size) - corner
        blends = np.where(cuts, 0, shares)
        label_shares = blends + sides.prod(1) / size.prod()
        partners = np.arange(len(offsets)) + offsets
        box = edges_of(corner, sides)
        return partners, blends[:, None, None], box, label_shares[:, None]

    def apply_with_labels(
        self, images: Tensor, labels: Tensor | None, *parameters: Any
    ) -> tuple[Tensor, Tensor | None]:
        partners, weights, box, label_shares = parameters
        if labels is None:
            raise ValueError("MixUp and CutMix need labels: call pipeline(images, labels).")
        if self.cuts.any():
            _, _, kept = Cover().locate(*pixel_grid(self.image_size, images.device), *box)
            assert kept is not None
            weights = (1 - kept).add_(weights)
        if labels.ndim == 1:
            labels = labels[:, None] == torch.arange(self._classes(), device=labels.device)
        labels = labels.float()
        return (
            images.lerp(images.index_select(0, partners), weights[:, None]),
            labels.lerp(labels.index_select(0, partners), label_shares),
        )

    def _classes(self) -> int:
        if not self.num_classes:
            raise ValueError("Without a DataModule's labels, MixUp and CutMix need num_classes.")
        return self.num_classes


def holds_mixer(step: Step) -> bool:
    return any(isinstance(inner, MIXERS) for inner in walk(step))


def _options(steps: Any, chance: float = 1) -> list[Option] | None:
    """What a mixer, or containers of mixers, may do to an image. None if they do anything else."""
    active: list[Any] = [step for step in flatten(steps) if type(step) is not nn.Identity]
    if not active:
        return [(chance, None)]
    step, *others = active
    branches: list[tuple[Any, float]]
    if others or type(step) not in (*MIXERS, *torchvision_classes("RandomApply", "RandomChoice")):
        return None
    if type(step) in MIXERS:
        return [(chance, step)]
    if name_of(step) == "RandomApply":
        branches = [(step.transforms, step.p), ([], 1 - step.p)]
    else:
        weights = step.p or [1] * len(step.transforms)
        branches = [(t, w / sum(weights)) for t, w in zip(step.transforms, weights, strict=True)]
    found = [_options(branch, chance * share) for branch, share in branches]
    return None if None in found else [option for options in found for option in options or []]


def _only_mixes(step: Step) -> bool:
    return holds_mixer(step) and _options(step) is not None


@adapts(*MIXERS, "RandomApply", "RandomChoice", covers=_only_mixes)
def mix(step: Any, builder: Builder) -> None:
    chances, mixers = zip(*_options(step) or [], strict=True)
    given = [mixer.num_classes for mixer in mixers if mixer and mixer.num_classes]
    if builder.num_classes and min(given, default=builder.num_classes) < builder.num_classes:
        raise ValueError(
            f"{name_of(step)} has num_classes={min(given)}, but the data has "
            f"{builder.num_classes} classes. Leave num_classes out."
        )
    alphas = np.array([mixer.alpha if mixer else 0 for mixer in mixers])
    cuts = np.array([isinstance(mixer, v2.CutMix) for mixer in mixers])
    classes = max(given, default=builder.num_classes)
    builder.to_floats()
    name = " or ".join(dict.fromkeys(name_of(mixer) for mixer in mixers if mixer))
    builder.append(Mix(builder.shape[1:], classes, np.array(chances), alphas, cuts), name)
