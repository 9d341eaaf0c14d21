"""The kernels that the recipes leave out, each in a short list that ends in `Normalize`."""

from collections.abc import Iterator
from dataclasses import replace

import albumentations as A
import cv2
import kornia.augmentation as K
import torch
import torchvision.transforms as T
from torchvision.transforms import v2

from whitelight.datamodules import Cutout, sources

from .harness import Row
from .lists import Recipe
from .peers import kornia_crops, kornia_resized_crops

BILINEAR, BICUBIC = T.InterpolationMode.BILINEAR, T.InterpolationMode.BICUBIC


def _recipes(side: int) -> Iterator[Recipe]:
    half, shift, zoom = side // 2, (0.1, 0.1), (0.9, 1.1)
    yield Recipe(
        "crop, flip, `Cutout`",
        [T.RandomCrop(side, 4), T.RandomHorizontalFlip(), Cutout(half)],
        [
            *(A.Pad(4), A.RandomCrop(side, side), A.HorizontalFlip()),
            A.CoarseDropout((1, 1), (half, half), (half, half), p=1),
        ],
        kornia_crops(side, K.RandomHorizontalFlip(), K.RandomErasing((0.25, 0.25), (1, 1), p=1)),
    )
    yield Recipe(
        "bilinear `RandomAffine`",
        [T.RandomAffine(15, shift, zoom, 5, BILINEAR)],
        [A.Affine(zoom, (-0.1, 0.1), None, (-15, 15), (-5, 5), p=1)],
        [[K.RandomAffine(15, shift, zoom, 5, p=1)]],
    )
    yield Recipe(
        "bicubic resized crop, flip",
        [T.RandomResizedCrop(side, interpolation=BICUBIC), T.RandomHorizontalFlip()],
        [A.RandomResizedCrop((side, side), interpolation=cv2.INTER_CUBIC), A.HorizontalFlip()],
        kornia_resized_crops(side, K.RandomHorizontalFlip(), resample="bicubic"),
    )
    yield Recipe(
        "`RandomPerspective`", [T.RandomPerspective()], [A.Perspective()], [[K.RandomPerspective()]]
    )
    yield Recipe(
        "`ElasticTransform`",
        [T.ElasticTransform(20.0, 2.0)],
        [A.ElasticTransform(10, 2, approximate=True, p=1)],
        [[K.RandomElasticTransform((17, 17), (2, 2), p=1)]],
    )
    taps = side // 10 | 1
    yield Recipe(
        "blur, solarize",
        [T.GaussianBlur(taps), T.RandomSolarize(128, 0.2)],
        [A.GaussianBlur((taps, taps), (0.1, 2), p=1), A.Solarize(p=0.2)],
        [[K.RandomGaussianBlur(taps, (0.1, 2), p=1), K.RandomSolarize(0, 0, p=0.2)]],
    )
    yield Recipe(
        "equalize, autocontrast, sharpen",
        [T.RandomEqualize(), T.RandomAutocontrast(), T.RandomAdjustSharpness(2)],
        [A.Equalize(), A.AutoContrast(), A.Sharpen()],
        [[K.RandomEqualize(), K.RandomAutoContrast(p=0.5), K.RandomSharpness((2, 2))]],
    )
    yield Recipe(
        "`GaussianNoise`",
        [v2.GaussianNoise(clip=False)],
        [A.GaussNoise((0.1, 0.1), p=1)],
        [[K.RandomGaussianNoise(0, 0.1, p=1)]],
    )
    yield Recipe("`MixUp`", [v2.MixUp()], kornia=[[K.RandomMixUpV2()]])
    yield Recipe("`AugMix`", [T.AugMix()], batches=2)


def kernels(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 256 CIFAR-10 images."""
    for recipe in _recipes(32):
        yield from recipe.rows(source, device)


def large_kernels(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 32 images of 224×224×3."""
    for recipe in _recipes(224):
        large = replace(recipe, side=224, batch_size=32, batches=min(recipe.batches, 4))
        yield from large.rows(source, device)
