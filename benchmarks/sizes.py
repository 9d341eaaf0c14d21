"""Shapes, batch sizes and counts that nothing was tuned to, on random pixels."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA

from whitelight.datamodules import ZCA, ImageDataModule, PatchZCA, Standardize, sources

from .cifar import drain
from .harness import Row, matrix_limit, once, peak_megabytes, race
from .peers import kornia_augmentation, kornia_pipelines, rotate_flip_crop


def _pixels(count: int, shape: tuple[int, ...], kind: str = "8-bit") -> torch.Tensor:
    return (
        torch.rand(count, *shape)
        if kind == "floats"
        else torch.randint(256, (count, *shape), dtype=torch.uint8)
    )


def _source(images: torch.Tensor) -> sources.Source:
    return sources.Arrays((images, torch.arange(len(images)) % 2), layout="NCHW")


def _name(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}×{shape[2]}×{shape[0]}"


def _batch_row(shape: tuple[int, ...], batch_size: int, kind: str, device: torch.device) -> Row:
    images, patches = _pixels(4 * batch_size if batch_size > 1 else 64, shape, kind), shape[1] > 64
    data = ImageDataModule(
        _source(images),
        augment=rotate_flip_crop(shape[1:]),
        preprocess=[Standardize(), PatchZCA() if patches else ZCA()],
        batch_size=batch_size,
        val_size=0,
        stream=kind == "streamed",
    )
    if patches:
        augment, filters = kornia_augmentation(shape[1:]), torch.rand(3, 3, 5, 5, device=device)
        pipelines = [
            lambda x: F.conv2d(F.pad((augment(x / 255) - 0.5) / 0.25, [2] * 4, "reflect"), filters)
        ]
    else:
        pipelines = kornia_pipelines(shape, device)
    parts = images.to(device).split(batch_size)
    works = [
        lambda: drain(data.batches("train", device)),
        *(lambda p=p: drain(map(p, parts)) for p in pipelines),
    ]
    seconds, *peers = (taken / len(parts) for taken in race(*works, rounds=3))
    share = (
        None if patches else batch_size * images[0].numel() ** 2 / matrix_limit(device) / seconds
    )
    work = f"{_name(shape)}, batch {batch_size:,}, {kind}" + ", `PatchZCA`" * patches
    return Row(work, seconds, "kornia", min(peers), 2, peak_megabytes(works[0], device), share)


def batch_sizes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """One batch: rotate, flip, crop, standardize, ZCA."""
    for shape, batch_size, kind in (
        *(((3, 32, 32), size, "8-bit") for size in (1, 32, 2000)),
        *(((3, 32, 32), 256, kind) for kind in ("floats", "streamed")),
        *((shape, 256, "8-bit") for shape in ((1, 8, 8), (1, 28, 28), (3, 21, 37))),
        ((3, 224, 224), 32, "8-bit"),
    ):
        yield _batch_row(shape, batch_size, kind, device)


def fit_sizes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """`ZCA(mirror=True).fit`, and the way back."""
    for shape, count, kind in (
        ((1, 8, 8), 500_000, "8-bit"),
        ((1, 28, 28), 60_000, "8-bit"),
        ((3, 21, 37), 10_000, "8-bit"),
        ((3, 32, 32), 1000, "8-bit"),
        ((3, 32, 32), 20_000, "floats"),
    ):
        images = _pixels(count, shape, kind).to(device)
        fit, floats = partial(ZCA(mirror=True).fit, images), images.flatten(1).float().cpu().numpy()
        memory = peak_megabytes(fit, device)
        seconds, peer = race(
            fit, partial(PCA(svd_solver="covariance_eigh").fit, floats), rounds=3, warm=False
        )
        yield Row(
            f"fit, {count:,} of {_name(shape)}, {kind}",
            seconds,
            "scikit-learn PCA",
            peer,
            2,
            memory,
        )
    zca, batch, matrix = fit(), images[:256], torch.rand(3072, 3072, device=device)
    seconds, peer = race(partial(zca.inverse, batch), lambda: batch.flatten(1) @ matrix + matrix[0])
    yield Row(
        "inverse, 256 of 32×32×3",
        seconds,
        "one product",
        peer,
        2,
        None,
        256 * 3072**2 / matrix_limit(device) / seconds,
    )


def limits(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """The largest images and counts. Peak memory includes the pages of a mapped file."""

    def fit(source: sources.Source, **options: object) -> tuple[float, float | None]:
        with tempfile.TemporaryDirectory() as cache:
            data = ImageDataModule(source, preprocess=[ZCA(**options)], val_size=0, cache_dir=cache)
            seconds = []
            memory = peak_megabytes(
                lambda: seconds.append(once(lambda: data.batches("train", device))), device
            )
        return seconds[0], memory

    train = source.load().splits["train"]
    with tempfile.TemporaryDirectory() as scratch:
        measured = []
        for copies in (1, 10):
            np.save(Path(scratch, "x_train.npy"), train.images.repeat(copies, 1, 1, 1))
            np.save(Path(scratch, "y_train.npy"), train.labels.repeat(copies))
            measured.append(fit(sources.Arrays(path=scratch), mirror=True))
    (small, _), (large, memory) = measured
    yield Row("fit, 500,000 of 32×32×3, mapped", large, "ten fits of 50,000", 10 * small, 1, memory)

    large_images = _source(_pixels(20_000, (3, 64, 64)))
    (mirrored, mirrored_memory), (plain, plain_memory) = (
        fit(large_images, mirror=m) for m in (True, False)
    )
    yield Row(
        "fit, 20,000 of 64×64×3, `mirror`",
        mirrored,
        "ours, no `mirror`",
        plain,
        None,
        mirrored_memory,
    )
    yield Row("fit, 20,000 of 64×64×3, no `mirror`", plain, "itself", plain, None, plain_memory)
