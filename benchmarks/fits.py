"""Fitting each step, and the way back."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count

import torch
import torch.nn.functional as F
from kornia.enhance import ZCAWhitening
from torch import Tensor

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, Standardize, sources
from whitelight.datamodules.ops.matmul import has_int8_products

from .harness import Row, Work, compare, peak_megabytes, race
from .inputs import pixels, shape_name
from .machine import fitting, multiplying
from .peers import rotate_flip_crop, scikit_learn_pca


def fits(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """From 50,000 images in memory until batches can be served. Peers get ready floats."""
    images = source.load().splits["train"].images
    on_cpu, floats = device.type == "cpu", images.flatten(1) / 255
    unused_eps = (0.1 + n / 100 for n in count())

    def setup(cache: str | None, *before: object, augment: object = (), **options: object) -> None:
        with tempfile.TemporaryDirectory() as empty:
            preprocess = [*before, ZCA(next(unused_eps), **options)]
            data = ImageDataModule(
                source, augment=augment, preprocess=preprocess, val_size=0, cache_dir=cache or empty
            )
            data.batches("train", device)

    mirror, plain, whole = "cold, `mirror`", "cold, no `mirror`", "cold, augmented and standardized"
    mirror_again, plain_again = "cached, new ε, `mirror`", "cached, new ε, no `mirror`"
    sklearn, kornia = "scikit-learn PCA", "kornia ZCAWhitening"
    with tempfile.TemporaryDirectory() as cache:
        works = {
            mirror: partial(setup, None, mirror=True),
            plain: partial(setup, None, mirror=False),
            whole: partial(setup, None, Standardize(), augment=rotate_flip_crop((32, 32))),
            mirror_again: partial(setup, cache, mirror=True),
            plain_again: partial(setup, cache, mirror=False),
        }
        works[mirror_again](), works[plain_again]()
        memory = {name: peak_megabytes(work, device) for name, work in works.items()}
        works[sklearn] = partial(scikit_learn_pca, floats)
        if not on_cpu:  # on a CPU, scikit-learn is several times as fast as kornia
            works[kornia] = partial(ZCAWhitening().fit, floats.to(device))
        seconds = dict(zip(works, race(*works.values(), rounds=3, warm=False), strict=True))
    halves, full = (fitting(images.to(device), mirror=both) for both in (True, False))
    # Without 8-bit products, a fit without `mirror` does the same arithmetic as scikit-learn.
    mirror_target, plain_target = (2.5, 2) if has_int8_products(device) else (1.7, 1)
    for name, peer, target, ideal in (
        (mirror, sklearn, mirror_target if on_cpu else 10, halves),
        (plain, sklearn, plain_target, full) if on_cpu else (plain, kornia, 2, full),
        (whole, sklearn, min(mirror_target, 2) if on_cpu else 2, halves),
        (mirror_again, mirror, 5, None),
        (plain_again, plain, 5, None),
    ):
        yield Row(name, seconds[name], peer, seconds[peer], target, memory[name], ideal)


def _peer_fit(step: torch.nn.Module, images: Tensor) -> tuple[str, Work]:
    floats = images.float()
    if isinstance(step, PatchZCA):
        floats = F.unfold(floats, step.size, stride=step.size).mT.flatten(0, 1)
    return "scikit-learn PCA", partial(scikit_learn_pca, floats.flatten(1).cpu())


def fit_sizes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """`step.fit(images)`, with `mirror` for ZCA. Peers get ready floats, and ready patches."""
    for step, shape, number, kind in (
        (ZCA(mirror=True), (1, 28, 28), 60_000, "8-bit"),
        (ZCA(mirror=True), (3, 21, 37), 10_000, "8-bit"),
        (ZCA(mirror=True), (3, 32, 32), 2000, "8-bit"),
        (ZCA(mirror=True), (3, 32, 32), 20_000, "floats"),
        (PCA(), (1, 28, 28), 60_000, "8-bit"),
        (PatchZCA(), (3, 224, 224), 1000, "8-bit"),
    ):
        images = pixels(number, shape, kind).to(device)
        name = f"`{type(step).__name__}`, {number:,} of {shape_name(shape)}, {kind}"
        ours, peers = partial(step.fit, images), [_peer_fit(step, images)]
        ideal = None if step.any_size else fitting(images, mirror=isinstance(step, ZCA))
        yield compare(name, ours, peers, device, ideal_seconds=ideal, rounds=3, warm=False)


def inverses(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """`step.inverse(batch)`, against the plain torch that undoes the same step."""
    images, large = pixels(256, (3, 32, 32), "floats"), pixels(32, (3, 224, 224), "floats")
    images, large = images.to(device), large.to(device)
    matrix, filters = torch.rand(3072, 3072, device=device), torch.rand(3, 3, 5, 5, device=device)
    product = "one product", lambda: torch.addmm(matrix[0], images.flatten(1), matrix)
    channels_last = large.contiguous(memory_format=torch.channels_last)
    convolution = "one 5×5 convolution", lambda: F.conv2d(channels_last, filters, padding=2)
    for step, batch, peer, target, ideal in (
        (ZCA(mirror=True), images, product, 2, multiplying(256 * 3072**2 / 2, device)),
        (PCA(), images, product, 2, multiplying(256 * 3072**2, device)),
        (PatchZCA(), large, convolution, None, None),
    ):
        name = f"`{type(step).__name__}`, {len(batch)} of {shape_name(batch.shape[1:])}"
        # With fewer images than values, the products would be thinner than the peer's.
        fitted_on = batch if step.any_size else pixels(4000, batch.shape[1:]).to(device)
        inverse = partial(step.fit(fitted_on).inverse, batch)
        yield compare(name, inverse, [peer], device, target=target, ideal_seconds=ideal)
