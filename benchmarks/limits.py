"""The largest images and counts."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA

from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources

from .batches import batch_row
from .harness import Row, once, with_peak
from .inputs import as_source, pixels, shape_name
from .peers import rotate_flip_crop, scikit_learn_pca


def _first_fit(data: ImageDataModule, device: torch.device) -> tuple[float, float | None]:
    return with_peak(lambda: once(lambda: data.batches("train", device)), device)


def many_images(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Each fit once, from an empty cache. Peak memory includes the pages of the mapped file."""
    train, measured = source.load().splits["train"], []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            np.save(Path(scratch, "x_train.npy"), train.images.repeat(copies, 1, 1, 1))
            np.save(Path(scratch, "y_train.npy"), train.labels.repeat(copies))
            options = {"preprocess": [ZCA(mirror=True)], "val_size": 0, "cache_dir": scratch}
            data = ImageDataModule(sources.Arrays(path=scratch), **options)
            measured.append(_first_fit(data, device))
    (small, _), (large, memory) = measured
    yield Row("fit, 500,000 of 32×32×3, mapped", large, "ten fits of 50,000", 10 * small, 1, memory)


def limits(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """The largest covariance. Each fit runs once, from an empty cache."""
    images = pixels(20_000, (3, 64, 64))
    floats = images.flatten(1) / 255
    peer = "scikit-learn PCA", once(lambda: scikit_learn_pca(floats))
    for mirror, name in ((False, "no `mirror`"), (True, "`mirror`")):
        data = ImageDataModule(
            as_source(images),
            augment=rotate_flip_crop((64, 64)),
            preprocess=[Standardize(), ZCA(mirror=mirror)],
            val_size=0,
        )
        seconds, memory = _first_fit(data, device)
        yield Row(f"fit, 20,000 of 64×64×3, {name}", seconds, *peer, 2, memory)
    yield batch_row(data, "8-bit", device)


def few_images(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """`ZCA().fit` on fewer images than values, once. The peer gets ready floats."""
    ZCA().fit(pixels(8, (3, 8, 8)))  # imports SciPy's BLAS, as the peer's import has done
    for count, side in ((300, 32), (5000, 96), (2000, 224)):
        yield few_images_row(pixels(count, (3, side, side)), device)


def few_images_row(images: torch.Tensor, device: torch.device) -> Row:
    resident, floats = images.to(device), (images.flatten(1) / 255).numpy()
    seconds, memory = with_peak(lambda: once(lambda: ZCA().fit(resident)), device)
    # Its other exact solver would decompose the D × D covariance.
    peer = "scikit-learn PCA, full SVD", once(lambda: PCA(svd_solver="full").fit(floats))
    return Row(f"fit, {len(images):,} of {shape_name(images.shape[1:])}", seconds, *peer, 2, memory)
