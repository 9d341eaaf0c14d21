"""The main job: batches and fits on CIFAR-10."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

import torch
from kornia.enhance import ZCAWhitening
from sklearn.decomposition import PCA

from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources

from .harness import Row, matrix_limit, peak_megabytes, race
from .peers import kornia_pipelines, rotate_flip_crop, torchvision_loader

BATCHES = 32


def drain(batches: object) -> None:
    for _ in batches:
        pass


def batches(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """One batch of 256: rotate, flip, crop, standardize, ZCA."""
    on_cpu, images = device.type == "cpu", source.load().splits["train"].images
    augment, resident = rotate_flip_crop((32, 32)), images.to(device)

    def ours(**options: object) -> object:
        data = ImageDataModule(source, augment=augment, val_size=0, **options)
        return lambda: drain(islice(data.batches("train", device), BATCHES))

    def with_kornia(pipeline: object) -> None:
        for rows in torch.randperm(len(images), device=device).split(256)[:BATCHES]:
            pipeline(resident[rows])

    mirrored, plain = (ours(preprocess=[Standardize(), ZCA(mirror=m)]) for m in (True, False))
    peers = [partial(with_kornia, pipeline) for pipeline in kornia_pipelines((3, 32, 32), device)]
    mirrored_s, plain_s, *kornia_s = (s / BATCHES for s in race(mirrored, plain, *peers))
    loader = torchvision_loader(images[: 256 * max(8, 2 * torch.get_num_threads())])
    loader_s = race(lambda: drain(x.to(device) for x, _ in loader), rounds=3)[0] / len(loader)

    product_s = 2 * 256 * 3072**2 / matrix_limit(device)
    mirror = {
        "megabytes": peak_megabytes(mirrored, device),
        "limit_share": product_s / 2 / mirrored_s,
    }
    full = {"megabytes": peak_megabytes(plain, device), "limit_share": product_s / plain_s}
    yield Row(
        "batch, `mirror`",
        mirrored_s,
        "torchvision, DataLoader",
        loader_s,
        30 if on_cpu else 100,
        **mirror,
    )
    yield Row(
        "batch, `mirror`",
        mirrored_s,
        "kornia and one product",
        min(kornia_s),
        3 if on_cpu else 10,
        **mirror,
    )
    yield Row(
        "batch, no `mirror`",
        plain_s,
        "kornia and one product",
        min(kornia_s),
        2 if on_cpu else 10,
        **full,
    )

    first, none = race(
        ours(preprocess=[Standardize(), ZCA()], augment_first=False), ours(), rounds=9
    )
    yield Row(
        "batch, whitening first", first / BATCHES, "ours, no whitening", none / BATCHES, 1 / 1.5
    )


def fits(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """From 50,000 images in memory until batches can be served. Peers get ready floats."""
    on_cpu, floats = device.type == "cpu", source.load().splits["train"].images.flatten(1) / 255
    resident, sizes = floats.to(device), (0.1 + n / 100 for n in count())

    def setup(cache: str | None, *before: object, augment: object = (), **options: object) -> None:
        with tempfile.TemporaryDirectory() as empty:
            preprocess = [*before, ZCA(next(sizes), **options)]
            data = ImageDataModule(
                source, augment=augment, preprocess=preprocess, val_size=0, cache_dir=cache or empty
            )
            data.batches("train", device)

    with tempfile.TemporaryDirectory() as cache:
        works = {
            "mirror": partial(setup, None, mirror=True),
            "plain": partial(setup, None, mirror=False),
            "whole": partial(setup, None, Standardize(), augment=rotate_flip_crop((32, 32))),
            "mirror cached": partial(setup, cache, mirror=True),
            "plain cached": partial(setup, cache, mirror=False),
        }
        memory = {name: peak_megabytes(work, device) for name, work in works.items()}
        memory |= {name: peak_megabytes(works[name], device) for name in works if "cached" in name}
        works["scikit-learn"] = lambda: PCA(svd_solver="covariance_eigh").fit(floats.numpy())
        works["kornia"] = lambda: ZCAWhitening().fit(resident)
        seconds = dict(zip(works, race(*works.values(), rounds=3, warm=False), strict=True))
    for work, name, peer, peer_name, target in (
        ("cold fit, `mirror`", "mirror", "scikit-learn", "scikit-learn PCA", 2.5 if on_cpu else 10),
        ("cold fit, no `mirror`", "plain", "kornia", "kornia ZCAWhitening", 3 if on_cpu else 2),
        ("cold fit, no `mirror`", "plain", "scikit-learn", "scikit-learn PCA", None),
        ("cold fit, augmented and standardized", "whole", "scikit-learn", "scikit-learn PCA", None),
        ("cached, new ε, `mirror`", "mirror cached", "mirror", "our cold fit", 5),
        ("cached, new ε, no `mirror`", "plain cached", "plain", "our cold fit", 5),
    ):
        yield Row(work, seconds[name], peer_name, seconds[peer], target, memory[name])
