"""The same work, as people do it with other libraries."""

import os
from collections.abc import Callable

import kornia.augmentation as K
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2


def rotate_flip_crop(size: tuple[int, ...]) -> list:
    return [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(size, padding=4)]


def kornia_augmentation(size: tuple[int, ...], cropping: str = "resample") -> torch.nn.Module:
    return torch.nn.Sequential(
        K.RandomRotation(30, resample="nearest", p=1),
        K.RandomHorizontalFlip(),
        K.RandomCrop(tuple(size), padding=4, cropping_mode=cropping),
    )


def kornia_pipelines(
    shape: tuple[int, ...], device: torch.device
) -> list[Callable[[Tensor], Tensor]]:
    """Augmentation, standardization and one product, once for each of kornia's ways to crop."""
    size = torch.Size(shape).numel()
    matrix, mean = (
        torch.randn(size, size, device=device) / size**0.5,
        torch.rand(size, device=device),
    )
    centre, spread = torch.rand(2, shape[0], 1, 1, device=device) + 0.5

    def pipeline(augment: torch.nn.Module) -> Callable[[Tensor], Tensor]:
        return lambda pixels: (
            (((augment(pixels / 255) - centre) / spread).flatten(1) - mean) @ matrix
        ).view(pixels.shape)

    return [pipeline(kornia_augmentation(shape[1:], mode)) for mode in ("resample", "slice")]


class Transformed(Dataset):
    def __init__(self, images: Tensor, steps: list) -> None:
        self.images, self.transform = images, v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), 0


def torchvision_loader(images: Tensor) -> DataLoader:
    """Everything image by image, with a worker on each core."""
    size = images[0].numel()
    steps = [
        *rotate_flip_crop(images.shape[2:]),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5], [0.25]),
        v2.LinearTransformation(torch.randn(size, size), torch.zeros(size)),
    ]
    workers = os.cpu_count() or 1
    return DataLoader(
        Transformed(images, steps), 256, True, num_workers=workers, persistent_workers=True
    )
