"""Each kernel against kornia's: 256 CIFAR-10 images, from uint8 to floats."""

from collections.abc import Iterator
from functools import partial

import kornia.augmentation as K
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import InterpolationMode, v2

from whitelight.datamodules import Cutout, ImageDataModule, Pipeline, sources

from .cifar import drain
from .harness import Row, bandwidth_limit, race
from .peers import Transformed


def _pairs() -> dict[str, tuple[list, list[nn.Module]]]:
    """Ours, and kornia's ways to do the same, of which the fastest counts."""

    def crops(**options: object) -> list[nn.Module]:
        return [
            K.RandomCrop((32, 32), 4, cropping_mode=m, **options) for m in ("resample", "slice")
        ]

    bilinear, shift = InterpolationMode.BILINEAR, (0.1, 0.1)
    return {
        "RandomHorizontalFlip": ([v2.RandomHorizontalFlip()], [K.RandomHorizontalFlip()]),
        "RandomVerticalFlip": ([v2.RandomVerticalFlip()], [K.RandomVerticalFlip()]),
        "RandomCrop": ([v2.RandomCrop(32, 4)], crops()),
        "RandomCrop, reflect": (
            [v2.RandomCrop(32, 4, padding_mode="reflect")],
            crops(padding_mode="reflect"),
        ),
        "flip and crop": (
            [v2.RandomHorizontalFlip(), v2.RandomCrop(32, 4)],
            [nn.Sequential(K.RandomHorizontalFlip(), crop) for crop in crops()],
        ),
        "Pad": ([v2.Pad(4)], [K.PadTo((40, 40))]),
        "CenterCrop": ([v2.CenterCrop(24)], [K.CenterCrop(24)]),
        "Resize to 24": ([v2.Resize(24)], [K.Resize((24, 24), antialias=True)]),
        "Resize to 64": ([v2.Resize(64)], [K.Resize((64, 64), antialias=True)]),
        "RandomResizedCrop": (
            [v2.RandomResizedCrop(32)],
            [K.RandomResizedCrop((32, 32), cropping_mode=m) for m in ("resample", "slice")],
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
        "Cutout": ([Cutout(16)], [K.RandomErasing((0.25, 0.25), (1, 1), p=1)]),
        "GaussianNoise": ([v2.GaussianNoise(clip=False)], [K.RandomGaussianNoise(0, 0.1, p=1)]),
        "RandomApply(RandomRotation)": (
            [v2.RandomApply([v2.RandomRotation(30)])],
            [K.RandomRotation(30, "nearest")],
        ),
        "Normalize": ([v2.Normalize([0.5] * 3, [0.2] * 3)], [K.Normalize([0.5] * 3, [0.2] * 3)]),
    }


def kernels(source: sources.Source, device: torch.device) -> Iterator[Row]:
    images = source.load().splits["train"].images[:256].to(device)
    for name, (steps, peers) in _pairs().items():
        ours = partial(Pipeline(steps), images)
        seconds, *theirs = race(ours, *(lambda peer=peer: peer(images / 255) for peer in peers))
        target = (5 if name == "flip and crop" else 2) if device.type == "cpu" else None
        share = (images.nbytes + ours().nbytes) / bandwidth_limit(device) / seconds
        yield Row(name, seconds, "kornia", min(theirs), target, limit_share=share)


def image_by_image(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """2,048 images through a step that has no kernel."""
    train = source.load().splits["train"]
    images, labels = train.images[:2048], train.labels[:2048]
    for step in (v2.RandomAutocontrast(), v2.RandAugment()):
        data = ImageDataModule(sources.Arrays((images, labels)), augment=[step], val_size=0)
        loader = DataLoader(
            Transformed(images, [step, v2.ToDtype(torch.float32, scale=True)]), 256, True
        )
        works = (lambda d=data: drain(d.batches("train", device)), partial(drain, loader))
        seconds, peer = race(*works, rounds=3)
        yield Row(type(step).__name__, seconds, "DataLoader, no workers", peer, 1)
