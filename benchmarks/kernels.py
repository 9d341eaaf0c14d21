"""Each kernel against kornia's, from uint8 to floats."""

from collections.abc import Iterator
from functools import partial

import kornia.augmentation as K
import torch
from torch import nn
from torchvision.transforms import InterpolationMode, v2

from whitelight.datamodules import Cutout, Pipeline, sources

from .harness import Row, compare
from .inputs import pixels
from .machine import moving


def _pairs(side: int) -> dict[str, tuple[list, list[nn.Module]]]:
    """Ours, and kornia's ways to do the same, of which the fastest counts."""

    def crops(**options: object) -> list[nn.Module]:
        return [
            K.RandomCrop((side, side), 4, cropping_mode=m, **options) for m in ("resample", "slice")
        ]

    less, more = side * 3 // 4, side * 2
    bilinear, shift = InterpolationMode.BILINEAR, (0.1, 0.1)
    return {
        "RandomHorizontalFlip": ([v2.RandomHorizontalFlip()], [K.RandomHorizontalFlip()]),
        "RandomVerticalFlip": ([v2.RandomVerticalFlip()], [K.RandomVerticalFlip()]),
        "RandomCrop": ([v2.RandomCrop(side, 4)], crops()),
        "RandomCrop, reflect": (
            [v2.RandomCrop(side, 4, padding_mode="reflect")],
            crops(padding_mode="reflect"),
        ),
        "flip and crop": (
            [v2.RandomHorizontalFlip(), v2.RandomCrop(side, 4)],
            [nn.Sequential(K.RandomHorizontalFlip(), crop) for crop in crops()],
        ),
        "Pad": ([v2.Pad(4)], [K.PadTo((side + 8, side + 8))]),
        "CenterCrop": ([v2.CenterCrop(less)], [K.CenterCrop(less)]),
        "Resize, down": ([v2.Resize(less)], [K.Resize((less, less), antialias=True)]),
        "Resize, up": ([v2.Resize(more)], [K.Resize((more, more), antialias=True)]),
        "RandomResizedCrop": (
            [v2.RandomResizedCrop(side)],
            [K.RandomResizedCrop((side, side), cropping_mode=m) for m in ("resample", "slice")],
        ),
        "RandomRotation": ([v2.RandomRotation(30)], [K.RandomRotation(30, "nearest", p=1)]),
        "RandomRotation, bilinear": (
            [v2.RandomRotation(30, bilinear)],
            [K.RandomRotation(30, p=1)],
        ),
        "RandomAffine": (
            [v2.RandomAffine(15, shift, (0.9, 1.1), 5)],
            [K.RandomAffine(15, shift, (0.9, 1.1), 5, "nearest", p=1)],
        ),
        "ColorJitter": ([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], [K.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
        "Grayscale": ([v2.Grayscale(3)], [K.RandomGrayscale(p=1)]),
        "RandomGrayscale": ([v2.RandomGrayscale(0.2)], [K.RandomGrayscale(p=0.2)]),
        "RandomErasing": ([v2.RandomErasing()], [K.RandomErasing()]),
        "Cutout": ([Cutout(side // 2)], [K.RandomErasing((0.25, 0.25), (1, 1), p=1)]),
        "GaussianNoise": ([v2.GaussianNoise(clip=False)], [K.RandomGaussianNoise(0, 0.1, p=1)]),
        "RandomApply(RandomRotation)": (
            [v2.RandomApply([v2.RandomRotation(30)])],
            [K.RandomRotation(30, "nearest")],
        ),
        "RandomChoice(flip, crop)": (
            [v2.RandomChoice([v2.RandomHorizontalFlip(1), v2.RandomCrop(side, 4)])],
            [nn.Sequential(K.RandomHorizontalFlip(), crop) for crop in crops(p=0.5)],
        ),
        "ToDtype": ([v2.ToDtype(torch.float32, scale=True)], [nn.Identity()]),
        "Normalize": ([v2.Normalize([0.5] * 3, [0.2] * 3)], [K.Normalize([0.5] * 3, [0.2] * 3)]),
    }


def _kernel_rows(images: torch.Tensor) -> Iterator[Row]:
    device = images.device
    for name, (steps, peers) in _pairs(images.shape[2]).items():
        ours = partial(Pipeline(steps), images)
        label = "`x / 255`" if name == "ToDtype" else "kornia"
        works = [(label, lambda peer=peer: peer(images / 255)) for peer in peers]
        goal = 5 if (name, images.shape[2]) == ("flip and crop", 32) else 2
        target = goal if device.type == "cpu" else None
        ideal = moving(images.nbytes + ours().nbytes, device)
        yield compare(name, ours, works, device, target=target, ideal_seconds=ideal)


def kernels(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """256 CIFAR-10 images."""
    return _kernel_rows(source.load().splits["train"].images[:256].to(device))


def large_kernels(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """32 images of 224×224×3."""
    return _kernel_rows(pixels(32, (3, 224, 224)).to(device))
