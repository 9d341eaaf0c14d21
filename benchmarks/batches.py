"""The main job: a batch through rotation, flip, crop, standardization and whitening."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import torch

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, Standardize, sources

from .harness import Row, Work, compare, drain, peak_megabytes, race
from .inputs import Shape, as_source, pixels, shape_name
from .machine import multiplying
from .peers import kornia_pipelines, rotate_flip_crop, torchvision_loader

BATCHES = 32


def batches(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """256 CIFAR-10 images."""
    on_cpu, images = device.type == "cpu", source.load().splits["train"].images
    augment, resident = rotate_flip_crop((32, 32)), images.to(device)

    def ours(*preprocess: object, **options: object) -> Work:
        data = ImageDataModule(source, augment=augment, preprocess=preprocess, **options)
        return lambda: drain(islice(data.batches("train", device), BATCHES))

    def with_kornia(pipeline: torch.nn.Module) -> None:
        for rows in torch.randperm(len(images), device=device).split(256)[:BATCHES]:
            pipeline(resident[rows])

    mirrored, plain = (ours(Standardize(), ZCA(mirror=mirror)) for mirror in (True, False))
    peers = [partial(with_kornia, pipeline) for pipeline in kornia_pipelines((3, 32, 32), device)]
    mirrored_s, plain_s, *kornia_s = (s / BATCHES for s in race(mirrored, plain, *peers))
    loader = torchvision_loader(images[: 256 * max(8, 2 * torch.get_num_threads())])
    loader_s = race(lambda: drain(x.to(device) for x, _ in loader), rounds=3)[0] / len(loader)

    kornia = "kornia and one product", min(kornia_s)
    torchvision = "torchvision, DataLoader", loader_s
    for name, work, seconds, share, peer, target in (
        ("`mirror`", mirrored, mirrored_s, 0.5, torchvision, 30 if on_cpu else 100),
        ("`mirror`", mirrored, mirrored_s, 0.5, kornia, 3 if on_cpu else 10),
        ("no `mirror`", plain, plain_s, 1, kornia, 2 if on_cpu else 10),
    ):
        ideal = multiplying(share * 256 * 3072**2, device)
        yield Row(f"batch, {name}", seconds, *peer, target, peak_megabytes(work, device), ideal)

    first, bare = ours(Standardize(), ZCA(), augment_first=False), ("ours, no whitening", ours())
    yield compare(
        "batch, whitening first", first, [bare], device, target=1 / 1.5, per=BATCHES, rounds=9
    )


def batch_row(data: ImageDataModule, kind: str, device: torch.device) -> Row:
    """`data` trains on all its images, and ends in the whitening step."""
    images, step = data.source.load().splits["train"].images, data.transforms.preprocess[-1]
    shape, count = tuple(images.shape[1:]), 4 if data.batch_size > 1 else 64
    parts = images[: count * data.batch_size].to(device).split(data.batch_size)
    pipelines = kornia_pipelines(shape, device, patches=isinstance(step, PatchZCA))
    per_value = {ZCA: images[0].numel() / 2, PCA: images[0].numel(), PatchZCA: shape[0] * 25}
    return compare(
        f"`{type(step).__name__}`, {shape_name(shape)}, batch {data.batch_size:,}, {kind}",
        lambda: drain(islice(data.batches("train", device), count)),
        [("kornia", lambda pipeline=p: drain(map(pipeline, parts))) for p in pipelines],
        device,
        ideal_seconds=multiplying(parts[0].numel() * per_value[type(step)], device),
        per=count,
        rounds=3,
    )


def batch_sizes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Other shapes, batch sizes and steps."""
    cases: list[tuple[type, Shape, int, str]] = [
        *((ZCA, (3, 32, 32), size, "8-bit") for size in (1, 32, 2000)),
        *((ZCA, (3, 32, 32), 256, kind) for kind in ("floats", "streamed")),
        *((ZCA, shape, 256, "8-bit") for shape in ((1, 8, 8), (1, 28, 28), (3, 21, 37))),
        (PCA, (3, 32, 32), 256, "8-bit"),
        (PatchZCA, (3, 64, 64), 256, "8-bit"),
        *((PatchZCA, (3, 224, 224), size, "8-bit") for size in (1, 32, 256)),
    ]
    for step, shape, batch_size, kind in cases:
        data = ImageDataModule(
            as_source(pixels(max(4 * batch_size, 64), shape, kind)),
            augment=rotate_flip_crop(shape[1:]),
            preprocess=[Standardize(), step()],
            batch_size=batch_size,
            val_size=0,
            stream=kind == "streamed",
        )
        yield batch_row(data, kind, device)
