"""The same work, as people do it with other libraries."""

import os
from collections.abc import Callable, Sequence
from functools import partial

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # else importing it asks PyPI for a newer version

import albumentations as A
import cv2
import kornia.augmentation as K
import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms as T
from PIL import Image
from sklearn.decomposition import PCA
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

CROPPING_MODES = "resample", "slice"


def rotate_flip_crop(size: tuple[int, ...]) -> list:
    return [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(size, padding=4)]


def kornia_crops(size: int | tuple[int, ...], *later: nn.Module) -> list[list[nn.Module]]:
    """A list for each of kornia's ways to crop."""
    sides = (size, size) if isinstance(size, int) else size
    return [[K.RandomCrop(sides, 4, cropping_mode=mode), *later] for mode in CROPPING_MODES]


def kornia_resized_crops(side: int, *later: nn.Module, **options: str) -> list[list[nn.Module]]:
    crop = partial(K.RandomResizedCrop, (side, side), **options)
    return [[crop(cropping_mode=mode), *later] for mode in CROPPING_MODES]


def _whitening(
    shape: tuple[int, ...], device: torch.device, *, patches: bool
) -> Callable[[Tensor], Tensor]:
    """Standardization, then one product or convolution."""
    size = 1 if patches else torch.Size(shape).numel()
    matrix = torch.randn(size, size, device=device) / size**0.5
    mean = torch.rand(size, device=device)
    filters = torch.rand(shape[0], shape[0], 5, 5, device=device)
    centre, spread = torch.rand(2, shape[0], 1, 1, device=device) + 0.5

    def whiten(images: Tensor) -> Tensor:
        images = (images - centre) / spread
        if patches:
            padded = F.pad(images, [2] * 4, "reflect")
            return F.conv2d(padded.contiguous(memory_format=torch.channels_last), filters)
        return ((images.flatten(1) - mean) @ matrix).view(images.shape)

    return whiten


def main_job(
    images: Tensor, batch_size: int, device: torch.device, *, patches: bool = False
) -> list[tuple[str, Callable[[], None]]]:
    """Each fast peer's epoch of `images` through rotation, flip, crop and whitening."""
    size, resident = tuple(images.shape[2:]), images.to(device)
    whiten = _whitening(tuple(images.shape[1:]), device, patches=patches)
    turn_and_flip = K.RandomRotation(30, resample="nearest", p=1), K.RandomHorizontalFlip()
    steps = [
        A.Rotate(30, cv2.INTER_NEAREST, p=1),
        A.HorizontalFlip(),
        A.Pad(4),
        A.RandomCrop(*size),
    ]
    augmented = albumentations_loader(images, steps, batch_size)

    def with_kornia(augment: nn.Module) -> None:
        for rows in torch.randperm(len(images), device=device).split(batch_size):
            whiten(augment(resident[rows] / 255))

    def with_albumentations() -> None:
        for batch, _ in augmented:
            whiten(batch.to(device) / 255)

    ways = [nn.Sequential(*turn_and_flip, *crop) for crop in kornia_crops(size)]
    return [
        *(("kornia", partial(with_kornia, augment)) for augment in ways),
        ("albumentations, DataLoader", with_albumentations),
    ]


def scikit_learn_pca(rows: Tensor) -> None:
    PCA(svd_solver="covariance_eigh").fit(rows.numpy())


class Transformed(Dataset):
    def __init__(self, images: Sequence, transform: Callable) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), 0


def loader(images: Sequence, transform: Callable, batch_size: int = 256) -> DataLoader:
    """Image by image, with a worker on each core, which stays from one epoch to the next."""
    return DataLoader(
        Transformed(images, transform),
        batch_size,
        shuffle=True,
        num_workers=os.cpu_count() or 1,
        persistent_workers=True,
    )


def _as_arrays(images: Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).contiguous().numpy()


def pillow_loader(images: Tensor, steps: list, batch_size: int = 256) -> DataLoader:
    """torchvision's v1, which is faster on Pillow's images than v2 is on those or on tensors."""
    return loader(list(map(Image.fromarray, _as_arrays(images))), T.Compose(steps), batch_size)


def albumentations_loader(images: Tensor, steps: list, batch_size: int = 256) -> DataLoader:
    cv2.setNumThreads(0)  # as its documentation advises beside workers
    compose = A.Compose([*steps, A.ToTensorV2()])
    return loader(_as_arrays(images), lambda image: compose(image=image)["image"], batch_size)


def torchvision_loader(images: Tensor) -> DataLoader:
    """The main job, with its whitening, in torchvision's steps."""
    size = images[0].numel()
    steps = [
        *rotate_flip_crop(images.shape[2:]),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5], [0.25]),
        v2.LinearTransformation(torch.randn(size, size), torch.zeros(size)),
    ]
    return loader(images, v2.Compose(steps))
