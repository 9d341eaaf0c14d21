"""Training and evaluation must end on one scale. The steps' effect decides, not their names."""

from dataclasses import replace

import torch
from torch import Tensor

from ..transforms.compiled import CompiledTransforms

GREYS = 64, 192
COPIES = 96  # of each grey image, each with its own draws
TOLERANCE = 0.02  # of the distance between the two greys
MOST_CONTRAST_CHANGE = 16  # heavy noise or equalizing stays below this, and 255 is far above


def _without_augmentation(compiled: CompiledTransforms) -> CompiledTransforms:
    """Leave out the kernels that are known to keep the scale, since they would only blur it."""
    kinds = [(compiled.takes.shape, compiled.takes.dtype)]
    kinds += [(stage.shape, stage.dtype) for stage in compiled.stages]
    stages = [
        stage
        for before, stage in zip(kinds, compiled.stages, strict=False)
        if not stage.kernel.keeps_scale or (stage.shape, stage.dtype) != before
    ]
    return replace(compiled, stages=stages)


def _are_pixels(images: Tensor) -> bool:
    return bool(images.min() >= -1e-4 and images.max() <= 1 + 1e-4)


def _greys_become(compiled: CompiledTransforms) -> Tensor:
    """(2, 2, COPIES, C): each channel's median and mean, for a dark and for a light image.

    Masks leave the median alone, and dropout the mean.
    """
    takes, results = compiled.takes, []
    for grey in GREYS:
        value = grey if takes.dtype == torch.uint8 else grey / 255
        images = torch.full((COPIES, *takes.shape), value, dtype=takes.dtype, device=takes.device)
        values = compiled.on_probes(images).cpu().nan_to_num().flatten(2)
        results.append(torch.stack([values.median(2).values, values.mean(2)]))
    return torch.stack(results, dim=1)


def _greys_agree(trained: Tensor, evaluated: Tensor) -> bool:
    """Augmentation leaves a plain grey image grey, at least at times. Normalizing never does.

    Both are (2, COPIES, C), with one value for each channel.
    """
    if trained.shape != evaluated.shape:
        trained, evaluated = trained.mean(2), evaluated.mean(2)
    expected = evaluated.median(1).values
    low, high = trained.quantile(torch.tensor([0.03, 0.97]), dim=1)
    slack = TOLERANCE * (expected[1] - expected[0]).abs() + 1e-4
    return bool(((low - slack <= expected) & (expected <= high + slack)).all())


@torch.no_grad()
def check_one_scale(
    training: CompiledTransforms, evaluation: CompiledTransforms, images: Tensor
) -> None:
    """`images` are real ones, on the device."""
    pair = [_without_augmentation(compiled) for compiled in (training, evaluation)]
    trained, evaluated = results = [compiled.on_probes(images).cpu() for compiled in pair]
    in_range = list(map(_are_pixels, results))
    low, high = sorted(float(result.std()) for result in results)
    # A Normalize that only some of one side's images get leaves the others grey.
    one_sided = any(pair[n].whitened and not in_range[n] and in_range[1 - n] for n in (0, 1))
    if (
        high > MOST_CONTRAST_CHANGE * low + 1e-6
        or one_sided
        or not (all(in_range) or any(map(_greys_agree, *map(_greys_become, pair))))
    ):
        raise ValueError(
            "Training and evaluation images end on different scales. `augment` gives a mean of "
            f"{trained.mean():.3g} and a deviation of {trained.std():.3g}, and `eval_transform` "
            f"{evaluated.mean():.3g} and {evaluated.std():.3g}. Give both lists the same "
            "normalization, or put it in `preprocess`, which runs on all batches."
        )
