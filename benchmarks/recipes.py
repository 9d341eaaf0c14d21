"""Whole lists as people train with them, from stored 8-bit images to normalized batches."""

from collections.abc import Iterator
from functools import partial

import albumentations as A
import cv2
import kornia.augmentation as K
import numpy as np
import torch
import torchvision.transforms as T
from PIL import ImageFilter

from whitelight.datamodules import sources

from .harness import Row
from .lists import Recipe
from .peers import kornia_crops, kornia_resized_crops

JITTER = 0.4, 0.4, 0.4, 0.1


def _operations(shear: float, shift: float, turn: float, change: float, bits: int) -> list:
    """albumentations has no policies, so these are their 14 operations at such magnitudes."""
    warp = partial(A.Affine, interpolation=cv2.INTER_NEAREST, p=1)
    slant = np.degrees(np.arctan(shear))
    return [
        A.NoOp(),
        warp(shear={"x": (-slant, slant), "y": (0, 0)}),
        warp(shear={"x": (0, 0), "y": (-slant, slant)}),
        warp(translate_percent={"x": (-shift, shift), "y": (0, 0)}),
        warp(translate_percent={"x": (0, 0), "y": (-shift, shift)}),
        A.Rotate(turn, cv2.INTER_NEAREST, p=1),
        A.RandomBrightnessContrast(change, 0, p=1),
        A.RandomBrightnessContrast(0, change, p=1),
        A.ColorJitter(0, 0, change, 0, p=1),
        A.Sharpen(p=1),
        A.Posterize((bits, 7), p=1),
        A.Solarize((0, 1), p=1),
        A.AutoContrast(p=1),
        A.Equalize(p=1),
    ]


def _policies() -> Iterator[Recipe]:
    """kornia's policies are left out, since they pick one operation for a whole batch."""
    ours = [T.RandomCrop(32, 4), T.RandomHorizontalFlip()]
    theirs = [A.Pad(4), A.RandomCrop(32, 32), A.HorizontalFlip()]
    yield Recipe("crop, flip", ours, theirs, kornia_crops(32, K.RandomHorizontalFlip()))
    wide, mild = _operations(0.99, 1, 135, 0.99, 2), _operations(0.09, 0.136, 9, 0.27, 7)
    for step, operations, target in (
        (T.TrivialAugmentWide(), [A.OneOf(wide, 1)], 8),
        (T.AutoAugment(T.AutoAugmentPolicy.CIFAR10), [A.OneOf(wide, 0.5)] * 2, 8),
        (T.RandAugment(), [A.OneOf(mild, 1)] * 2, 6),
    ):
        name = f"crop, flip, `{type(step).__name__}`"
        yield Recipe(name, [*ours, step], theirs + operations, over_pillow=target)


def _recipes() -> Iterator[Recipe]:
    yield from _policies()
    yield Recipe(
        "SimCLR",
        [
            *(T.RandomResizedCrop(32), T.RandomHorizontalFlip()),
            *(T.RandomApply([T.ColorJitter(*JITTER)], 0.8), T.RandomGrayscale(0.2)),
            T.RandomApply([T.GaussianBlur(3)]),
        ],
        [
            *(A.RandomResizedCrop((32, 32)), A.HorizontalFlip(), A.ColorJitter(*JITTER, p=0.8)),
            *(A.ToGray(p=0.2), A.GaussianBlur((3, 3), (0.1, 2))),
        ],
        kornia_resized_crops(
            32,
            *(K.RandomHorizontalFlip(), K.ColorJitter(*JITTER, p=0.8), K.RandomGrayscale(p=0.2)),
            K.RandomGaussianBlur(3, (0.1, 2)),
        ),
        over_pillow=5,
    )
    yield Recipe(
        "jitter, grey, batch 100",
        [T.ColorJitter(*JITTER), T.RandomGrayscale(0.2)],
        [A.ColorJitter(*JITTER, p=1), A.ToGray(p=0.2)],
        [[K.ColorJitter(*JITTER), K.RandomGrayscale(p=0.2)]],
        batch_size=100,
        batches=16,
    )
    yield Recipe(
        "resized crop, erasing, 64 px",
        [T.RandomResizedCrop(64)],
        [A.RandomResizedCrop((64, 64)), A.Erasing()],
        kornia_resized_crops(64, K.RandomErasing()),
        side=64,
        after_normalize=[T.RandomErasing()],
    )
    yield Recipe(
        "resized crop, flip, 256 to 224 px, batch 64",
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip()],
        [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()],
        kornia_resized_crops(224, K.RandomHorizontalFlip()),
        over_pillow=3,
        side=256,
        batch_size=64,
    )


def recipes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 256 CIFAR-10 images, unless the row says otherwise, ending in `Normalize`."""
    for recipe in _recipes():
        yield from recipe.rows(source, device)


def image_by_image(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 256 CIFAR-10 images through a step that has no kernel, in short epochs.

    Our workers start anew in each epoch of 20 batches, and the DataLoader's stay.
    """
    for name, steps in {
        "Pillow's blur": [T.Lambda(lambda image: image.filter(ImageFilter.GaussianBlur(1)))],
        "crop, flip, bicubic `RandAugment`": [
            *(T.RandomCrop(32, 4), T.RandomHorizontalFlip()),
            T.RandAugment(interpolation=T.InterpolationMode.BICUBIC),
        ],
    }.items():
        yield from Recipe(name, steps, over_fastest=1, batches=20).rows(source, device)
