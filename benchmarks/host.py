"""The host's own time for a batch on an accelerator, which bounds how fast any GPU can be fed."""

from collections.abc import Iterator
from unittest import mock

import torch
from torchvision.transforms import v2

from whitelight.datamodules import AlternatingFlip, ImageDataModule, Standardize, sources

from .harness import Row, drain, race
from .peers import rotate_flip_crop

BUDGET = 256 / 2.5e6  # seconds for a batch, at 2.5 million images a second
LISTS = {
    "alternating flip, crop": [AlternatingFlip(), v2.RandomCrop(32, 2, padding_mode="reflect")],
    "rotate, flip, crop": rotate_flip_crop((32, 32)),
    "resized crop, jitter, erasing": [
        *(v2.RandomResizedCrop(32), v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.RandomErasing())
    ],
    "crop, flip, `RandAugment`": [
        v2.RandomCrop(32, 4),
        v2.RandomHorizontalFlip(),
        v2.RandAugment(),
    ],
}


def host(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """An epoch of CIFAR-10 at batch 256: ordering, drawing, joining, packing and slicing.

    The images lie on torch's meta device, and `apply` is left out, so launches are not counted.
    """
    for name, augment in LISTS.items():
        data = ImageDataModule(source, augment=augment, preprocess=[Standardize()])
        data.setup()
        batches = data.batches("train", "meta")
        with mock.patch("whitelight.datamodules.transforms.compiled._apply", _unchanged):
            (seconds,) = race(lambda batches=batches: drain(batches))
        yield Row(name, seconds / len(batches), "2.5 million images a second", BUDGET, 1)


def _unchanged(stages: object, parameters: object, *batch: torch.Tensor) -> tuple:
    return batch
