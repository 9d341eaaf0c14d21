"""Racing one list of steps in each library's words, from stored images to normalized batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import albumentations as A
import kornia.augmentation as K
import torch
import torchvision.transforms as T
from torch import Tensor, nn
from torch.utils.data import DataLoader

from whitelight.datamodules import ImageDataModule, sources

from .harness import Row, Work, drain, peak_megabytes, race
from .inputs import as_source, pixels
from .peers import albumentations_loader, pillow_loader

MEAN, STD = (0.491, 0.482, 0.447), (0.247, 0.243, 0.262)
END = [T.ToTensor(), T.Normalize(MEAN, STD)]
PILLOW, ALBUMENTATIONS = "torchvision, DataLoader", "albumentations, DataLoader"


@dataclass
class Recipe:
    """`kornia` holds each of its ways to do the same. Images of 32 pixels are CIFAR-10's."""

    name: str
    steps: list
    albumentations: Sequence = ()
    kornia: Sequence[list[nn.Module]] = ()
    over_pillow: float | None = None  # the target against torchvision, which else gets no row
    over_fastest: float = 2
    side: int = 32
    batch_size: int = 256
    batches: int = 8  # in an epoch, on two cores
    after_normalize: Sequence = ()

    @property
    def whole_list(self) -> list:
        return [*self.steps, *END, *self.after_normalize]

    def images(self, source: sources.Source) -> Tensor:
        count = self.batch_size * self.batches * max((os.cpu_count() or 1) // 2, 1)
        if self.side == 32:
            return source.load().splits["train"].images[:count]
        return pixels(count, (3, self.side, self.side))

    def peers(self, images: Tensor, device: torch.device) -> Iterator[tuple[str, Work]]:
        """An epoch of each. torchvision, the slowest, is first, where it is needed at all."""
        size, resident = self.batch_size, images.to(device)

        def from_loader(loader: DataLoader) -> None:
            drain(batch.to(device) for batch, _ in loader)

        def normalize_batches(loader: DataLoader) -> None:
            mean, std = 255 * torch.tensor([MEAN, STD], device=device)[..., None, None]
            drain(batch.to(device).float().sub_(mean).div_(std) for batch, _ in loader)

        def with_kornia(steps: Callable[[Tensor], Tensor]) -> None:
            for rows in torch.randperm(len(images), device=device).split(size):
                steps(resident[rows] / 255)

        if self.over_pillow or not (self.albumentations or self.kornia):
            yield PILLOW, partial(from_loader, pillow_loader(images, self.whole_list, size))
        if self.albumentations:
            steps = [*self.albumentations, A.Normalize(MEAN, STD)]
            yield ALBUMENTATIONS, partial(from_loader, albumentations_loader(images, steps, size))
            as_bytes = albumentations_loader(images, steps[:-1], size)
            yield f"{ALBUMENTATIONS} of uint8", partial(normalize_batches, as_bytes)
        for modules in self.kornia:
            yield "kornia", partial(with_kornia, nn.Sequential(*modules, K.Normalize(MEAN, STD)))

    def rows(self, source: sources.Source, device: torch.device) -> Iterator[Row]:
        images = self.images(source)
        batches = ImageDataModule(
            as_source(images),
            augment=self.whole_list,
            eval_transform=END,
            batch_size=self.batch_size,
            val_size=0,
        ).batches("train", device)
        ours = partial(drain, batches)
        names, works = zip(*self.peers(images, device), strict=True)
        seconds, *theirs = (s / len(batches) for s in race(ours, *works))
        fastest_seconds, fastest = min(zip(theirs, names, strict=True))
        megabytes = peak_megabytes(ours, device)
        if self.over_pillow:
            yield Row(self.name, seconds, PILLOW, theirs[0], self.over_pillow, megabytes)
        if not self.over_pillow or fastest != PILLOW:
            yield Row(self.name, seconds, fastest, fastest_seconds, self.over_fastest, megabytes)
