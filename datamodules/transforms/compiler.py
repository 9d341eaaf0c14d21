"""From lists of steps to stages: a kernel where there is one, and else a slower backend."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import torch

from ..whitening.stored import check_stored_scales
from .compiled import CompiledTransforms, ImageKind
from .kernels.builder import Builder, name_of
from .kernels.containers import UnequalSizes
from .kernels.registry import Step, adapter_for, is_from_library, walk
from .per_image import NORMALIZERS, append_per_image
from .whole_batch import append_whole_batch, takes_whole_batch

log = logging.getLogger("whitelight")


@torch.inference_mode(False)
def compile_lists(
    takes: ImageKind, *lists: Sequence[Step], training: bool = True, num_classes: int | None = None
) -> CompiledTransforms:
    """The lists, one after another, ending in floats.

    Args:
        takes: The images that the first list gets.
        lists: Each starts in 8-bit units, unless the images are whitened by then.
        training: If false, modules among the steps run in evaluation mode.
        num_classes: For `MixUp` and `CutMix`.
    """
    builder = Builder(takes.probe(4), takes.whitened, num_classes, training)
    for steps in lists:
        builder.eight_bit, place = not builder.whitened, 0
        while place < len(steps):
            place = _append(steps, place, builder)
    every_step = [step for steps in lists for step in steps]
    check_stored_scales(every_step, from_pixels=takes.dtype == torch.uint8)
    builder.to_floats()
    return CompiledTransforms(takes, builder.stages, builder.whitened)


def _append(steps: Sequence[Step], place: int, builder: Builder) -> int:
    """Append the step at `place`, and any that must go with it. Returns the next one's place."""
    step = steps[place]
    if adapter := adapter_for(step):
        with suppress(UnequalSizes):
            adapter(step, builder)
            return place + 1
    if takes_whole_batch(step):
        append_whole_batch(step, builder)
        return place + 1
    return append_per_image(steps, place, builder)


@torch.inference_mode(False)
def without_random_steps(
    takes: ImageKind, earlier: Sequence[Step], steps: list[Step]
) -> list[Step]:
    """`steps`, less those that augment. One that is random and can't be left out is refused."""
    if all(isinstance(step, NORMALIZERS) for step in steps):
        return steps
    kind = compile_lists(takes, earlier, training=False).gives
    builder = Builder(kind.probe(4), kind.whitened, 1, training=False, eight_bit=not kind.whitened)
    kept, place = list[Step](), 0
    while place < len(steps):
        trial = builder.branch()
        end = _append(steps, place, trial)
        before = ImageKind(builder.shape, builder.sample.dtype, builder.device)
        compiled = CompiledTransforms(before, trial.stages, trial.whitened)
        if not _has_chance(steps[place:end]) and compiled.is_deterministic():
            builder, kept = trial, kept + steps[place:end]
        elif (
            trial.shape != builder.shape or not compiled.keeps_scale or compiled.names("per image")
        ):
            raise ValueError(
                f"{' or '.join(map(name_of, steps[place:end]))} is random, but `preprocess` runs "
                "on validation and test images too. Move it to `augment`."
            )
        place = end
    return kept


def _has_chance(steps: Sequence[Step]) -> bool:
    """Probes can miss what happens rarely, but torchvision's steps state their chance."""
    chances = (getattr(step, "p", 0) for step in walk(steps) if is_from_library(step))
    return any(isinstance(chance, float) and 0 < chance < 1 for chance in chances)


def log_slow_steps(*compiled: CompiledTransforms) -> None:
    for name in dict.fromkeys(name for each in compiled for name in each.names("per image")):
        log.warning("%s runs image by image, which is slower than a batched kernel.", name)
