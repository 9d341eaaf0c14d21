"""The same work, as people do it with other libraries."""

import os
from collections.abc import Callable
from functools import partial

import kornia.augmentation as K
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2


def rotate_flip_crop(size: tuple[int, ...]) -> list:
    return [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(size, padding=4)]


def kornia_pipelines(
    shape: tuple[int, ...], device: torch.device, *, patches: bool = False
) -> list[Callable[[Tensor], Tensor]]:
    """Augmentation, standardization and one product or convolution, for each way to crop."""
    size = 1 if patches else torch.Size(shape).numel()
    matrix = torch.randn(size, size, device=device) / size**0.5
    mean = torch.rand(size, device=device)
    filters = torch.rand(shape[0], shape[0], 5, 5, device=device)
    centre, spread = torch.rand(2, shape[0], 1, 1, device=device) + 0.5

    def pipeline(augment: torch.nn.Module, pixels: Tensor) -> Tensor:
        images = (augment(pixels / 255) - centre) / spread
        if patches:
            padded = F.pad(images, [2] * 4, "reflect")
            return F.conv2d(padded.contiguous(memory_format=torch.channels_last), filters)
        return ((images.flatten(1) - mean) @ matrix).view(images.shape)

    turn_and_flip = K.RandomRotation(30, resample="nearest", p=1), K.RandomHorizontalFlip()
    crops = [K.RandomCrop(shape[1:], 4, cropping_mode=mode) for mode in ("resample", "slice")]
    return [partial(pipeline, torch.nn.Sequential(*turn_and_flip, crop)) for crop in crops]


def scikit_learn_pca(rows: Tensor) -> None:
    PCA(svd_solver="covariance_eigh").fit(rows.numpy())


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
