"""Whole lists as people train with them, from stored 8-bit images to normalized batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import albumentations as A
import cv2
import kornia.augmentation as K
import numpy as np
import torch
import torchvision.transforms as T
from PIL import ImageFilter
from torch import Tensor, nn

from whitelight.datamodules import ImageDataModule, sources

from .harness import Row, Work, drain, peak_megabytes, race
from .inputs import as_source, pixels
from .peers import albumentations_loader, pillow_loader

MEAN, STD = (0.491, 0.482, 0.447), (0.247, 0.243, 0.262)
END = [T.ToTensor(), T.Normalize(MEAN, STD)]
JITTER = 0.4, 0.4, 0.4, 0.1
PILLOW = "torchvision, DataLoader"


@dataclass
class Recipe:
    """One list in each library's words. `kornia` holds each of its ways to do the same."""

    name: str
    steps: list
    albumentations: list | None = None
    kornia: Sequence[list[nn.Module]] = ()
    over_pillow: float | None = None  # the target against torchvision's DataLoader
    over_fastest: float | None = 2
    side: int = 32
    batch_size: int = 256
    after_normalize: Sequence = ()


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
    yield Recipe("crop, flip", ours, theirs, _kornia_crops(K.RandomHorizontalFlip()))
    wide, mild = _operations(0.99, 1, 135, 0.99, 2), _operations(0.09, 0.136, 9, 0.27, 7)
    for step, operations, target in (
        (T.TrivialAugmentWide(), [A.OneOf(wide, 1)], 8),
        (T.AutoAugment(T.AutoAugmentPolicy.CIFAR10), [A.OneOf(wide, 0.5)] * 2, 8),
        (T.RandAugment(), [A.OneOf(mild, 1)] * 2, 6),
    ):
        name = f"crop, flip, `{type(step).__name__}`"
        yield Recipe(name, [*ours, step], theirs + operations, over_pillow=target)


def _kornia_crops(*later: nn.Module) -> list[list[nn.Module]]:
    return [[K.RandomCrop((32, 32), 4, cropping_mode=m), *later] for m in ("resample", "slice")]


def _kornia_resized_crops(side: int, *later: nn.Module) -> list[list[nn.Module]]:
    modes = "resample", "slice"
    return [[K.RandomResizedCrop((side, side), cropping_mode=m), *later] for m in modes]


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
        _kornia_resized_crops(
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
    )
    yield Recipe(
        "resized crop, erasing, 64 px",
        [T.RandomResizedCrop(64)],
        [A.RandomResizedCrop((64, 64)), A.Erasing()],
        _kornia_resized_crops(64, K.RandomErasing()),
        side=64,
        after_normalize=[T.RandomErasing()],
    )
    yield Recipe(
        "resized crop, flip, 256 to 224 px, batch 64",
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip()],
        [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()],
        _kornia_resized_crops(224, K.RandomHorizontalFlip()),
        over_pillow=3,
        side=256,
        batch_size=64,
    )


def _images(source: sources.Source, recipe: Recipe) -> Tensor:
    count = recipe.batch_size * max(16, 4 * (os.cpu_count() or 1))
    if recipe.side == 32:
        return source.load().splits["train"].images[:count]
    return pixels(count, (3, recipe.side, recipe.side))


def _peers(recipe: Recipe, images: Tensor, device: torch.device) -> Iterator[tuple[str, Work]]:
    """An epoch of each, with torchvision's first."""
    size, resident = recipe.batch_size, images.to(device)

    def from_loader(loader: torch.utils.data.DataLoader) -> None:
        drain(batch.to(device) for batch, _ in loader)

    def with_kornia(steps: Callable[[Tensor], Tensor]) -> None:
        for rows in torch.randperm(len(images), device=device).split(size):
            steps(resident[rows] / 255)

    steps = [*recipe.steps, *END, *recipe.after_normalize]
    yield PILLOW, partial(from_loader, pillow_loader(images, steps, size))
    if recipe.albumentations:
        loader = albumentations_loader(
            images, [*recipe.albumentations, A.Normalize(MEAN, STD)], size
        )
        yield "albumentations, DataLoader", partial(from_loader, loader)
    for modules in recipe.kornia:
        yield "kornia", partial(with_kornia, nn.Sequential(*modules, K.Normalize(MEAN, STD)))


def _rows(recipe: Recipe, source: sources.Source, device: torch.device) -> Iterator[Row]:
    images = _images(source, recipe)
    data = ImageDataModule(
        as_source(images),
        augment=[*recipe.steps, *END, *recipe.after_normalize],
        eval_transform=END,
        batch_size=recipe.batch_size,
        val_size=0,
    )
    batches = data.batches("train", device)
    ours = partial(drain, batches)
    names, works = zip(*_peers(recipe, images, device), strict=True)
    seconds, *theirs = (s / len(batches) for s in race(ours, *works, rounds=3))
    fastest_seconds, fastest = min(zip(theirs, names, strict=True))
    megabytes = peak_megabytes(ours, device)
    if recipe.over_pillow:
        yield Row(recipe.name, seconds, PILLOW, theirs[0], recipe.over_pillow, megabytes)
    if not recipe.over_pillow or fastest != PILLOW:
        yield Row(recipe.name, seconds, fastest, fastest_seconds, recipe.over_fastest, megabytes)


def recipes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 256 CIFAR-10 images, unless the row says otherwise, ending in `Normalize`."""
    for recipe in _recipes():
        yield from _rows(recipe, source, device)


def image_by_image(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A batch of 256 CIFAR-10 images through lists with a step that has no kernel."""
    for name, steps in {
        "Pillow's blur": [T.Lambda(lambda image: image.filter(ImageFilter.GaussianBlur(1)))],
        "crop, flip, bicubic `RandAugment`": [
            *(T.RandomCrop(32, 4), T.RandomHorizontalFlip()),
            T.RandAugment(interpolation=T.InterpolationMode.BICUBIC),
        ],
    }.items():
        yield from _rows(Recipe(name, steps, over_fastest=1), source, device)
