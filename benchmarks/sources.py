"""Loading each source, against the usual way to get the same images as (N, C, H, W) tensors."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader
from torchvision.datasets import MNIST, ImageFolder
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from whitelight.datamodules import sources
from whitelight.datamodules.storage.cache import Cache

from .by_hand import read_cifar
from .harness import Row, Work, compare, drain


def write_folder(root: Path, images: torch.Tensor, side: int, suffix: str) -> None:
    for number, image in enumerate(images):
        (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image.permute(1, 2, 0).numpy()).resize((side, side))
        picture.save(root / str(number % 10) / f"{number}.{suffix}")


def passes_over(make_dataset: Work, **options: object) -> list[tuple[str, Work]]:
    """One pass of a DataLoader, with no workers and with one on each core."""

    def one_pass(workers: int) -> None:
        drain(DataLoader(make_dataset(), 256, num_workers=workers, **options))

    return [(f"one pass, {n} workers", partial(one_pass, n)) for n in (0, os.cpu_count() or 1)]


def first_and_second(
    name: str, make: Work, peers: list[tuple[str, Work]], device: torch.device
) -> Iterator[Row]:
    """The source that `make` gives, with an empty cache and with its entry there."""

    def load(cache: str | None) -> None:
        with tempfile.TemporaryDirectory() as empty:
            make().load(Cache(cache or empty))

    with tempfile.TemporaryDirectory() as kept:
        for turn, cache, target in (("first", None, 2), ("second", kept, 10)):
            ours = partial(load, cache)
            yield compare(f"{name}, {turn} load", ours, peers, device, target=target, rounds=3)


def folders(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Against `ImageFolder` in a DataLoader, which pays its pass in every epoch."""
    images = source.load().splits["train"].images
    for name, count, side, suffix, size in (
        ("5,000 PNGs of 32×32", 5000, 32, "png", 32),
        ("1,000 JPEGs of 256×256, to 64×64", 1000, 256, "jpg", 64),
        ("50 JPEGs of 2048×2048, to 64×64", 50, 2048, "jpg", 64),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "images")
            write_folder(root, images[:count], side, suffix)
            transform = v2.Compose([v2.Resize(size), v2.PILToTensor()])
            peers = passes_over(partial(ImageFolder, root, transform))
            yield from first_and_second(name, partial(sources.Folder, root, size), peers, device)


def arrays(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """The peers check nothing: no range, no NaN, no labels."""
    train = source.load().splits["train"]
    images, labels = train.images[:10_000], train.labels[:10_000]
    as_bytes = images.permute(0, 2, 3, 1).contiguous().numpy()
    as_floats, off_grid = as_bytes / np.float32(255), as_bytes / np.float32(256)
    as_pillow = [(to_pil_image(x), int(y)) for x, y in zip(images, labels, strict=True)]

    def transposed(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).permute(0, 3, 1, 2).contiguous()

    def from_pillow(items: list) -> torch.Tensor:
        return torch.stack([pil_to_tensor(image) for image, _ in items])

    def in_memory(array: np.ndarray) -> tuple[Work, list[tuple[str, Work]]]:
        peer = "`permute` and `contiguous`", partial(transposed, array)
        return partial(sources.Arrays, (array, labels)), [peer]

    with tempfile.TemporaryDirectory() as scratch:
        archive, files = Path(scratch, "all.npz"), [Path(scratch, f"{n}.npy") for n in "xy"]
        np.savez(archive, x_train=as_bytes, y_train=labels.numpy())
        np.save(files[0], as_bytes), np.save(files[1], labels.numpy())
        cases = {
            "`CIFAR10`, binary files": (
                partial(sources.CIFAR10, source.root),
                [("`np.fromfile`", partial(read_cifar, source.root))],
            ),
            "`MNIST`": (
                partial(sources.MNIST, source.root),
                [("torchvision", lambda: [MNIST(source.root, part) for part in (True, False)])],
            ),
            "`Digits`": (sources.Digits, [("scikit-learn", load_digits)]),
            "`Arrays`, 10,000 NHWC, 8-bit": in_memory(as_bytes),
            "`Arrays`, 10,000 NHWC, 8-bit as floats": in_memory(as_floats),
            "`Arrays`, 10,000 NHWC, other floats": in_memory(off_grid),
            "`Arrays`, 10,000 NHWC, `.npz`": (
                partial(sources.Arrays, path=archive),
                [("`np.load` and `permute`", lambda: transposed(np.load(archive)["x_train"]))],
            ),
            "`Arrays`, 10,000 NHWC, `.npy`": (
                partial(sources.Arrays, files),
                [("`np.load` and `permute`", lambda: transposed(np.load(files[0])))],
            ),
            "`Datasets`, 10,000 Pillow images": (
                partial(sources.Datasets, as_pillow),
                passes_over(lambda: as_pillow, collate_fn=from_pillow),
            ),
        }
        for name, (make, peers) in cases.items():
            yield compare(name, lambda make=make: make().load(), peers, device, rounds=3)
