"""The main job: a batch through rotation, flip, crop, standardization and whitening."""

from collections.abc import Iterator
from itertools import islice

import torch

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, Standardize, sources

from .harness import Row, Work, compare, drain, peak_megabytes, race
from .inputs import Shape, as_source, pixels, shape_name
from .machine import multiplying
from .peers import main_job, rotate_flip_crop, torchvision_loader

BATCHES = 16


def batches(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """256 CIFAR-10 images."""
    on_cpu, images = device.type == "cpu", source.load().splits["train"].images
    augment = rotate_flip_crop((32, 32))

    def ours(*preprocess: object, **options: object) -> Work:
        data = ImageDataModule(source, augment=augment, preprocess=preprocess, **options)
        return lambda: drain(islice(data.batches("train", device), BATCHES))

    mirrored, plain = (ours(Standardize(), ZCA(mirror=mirror)) for mirror in (True, False))
    names, peers = zip(*main_job(images[: 256 * BATCHES], 256, device), strict=True)
    mirrored_s, plain_s, *peers_s = (s / BATCHES for s in race(mirrored, plain, *peers))
    loader = torchvision_loader(images[: 256 * max(8, 2 * torch.get_num_threads())])
    loader_s = race(lambda: drain(x.to(device) for x, _ in loader), rounds=3)[0] / len(loader)

    fastest_s, fastest_name = min(zip(peers_s, names, strict=True))
    fastest = f"{fastest_name} and one product", fastest_s
    torchvision = "torchvision, DataLoader", loader_s
    for name, work, seconds, share, peer, target in (
        ("`mirror`", mirrored, mirrored_s, 0.5, torchvision, 30 if on_cpu else 100),
        ("`mirror`", mirrored, mirrored_s, 0.5, fastest, 2.4 if on_cpu else 10),
        ("no `mirror`", plain, plain_s, 1, fastest, 2 if on_cpu else 10),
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
    shape, count = tuple(images.shape[1:]), 4
    some, patches = images[: count * data.batch_size], isinstance(step, PatchZCA)
    per_value = {ZCA: images[0].numel() / 2, PCA: images[0].numel(), PatchZCA: shape[0] * 25}
    return compare(
        f"`{type(step).__name__}`, {shape_name(shape)}, batch {data.batch_size:,}, {kind}",
        lambda: drain(islice(data.batches("train", device), count)),
        main_job(some, data.batch_size, device, patches=patches),
        device,
        ideal_seconds=multiplying(some.numel() / count * per_value[type(step)], device),
        per=count,
        rounds=3,
    )


def batch_sizes(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Other shapes, batch sizes and steps."""
    cases: list[tuple[type, Shape, int, str]] = [
        *((ZCA, (3, 32, 32), size, "8-bit") for size in (32, 2000)),
        *((ZCA, (3, 32, 32), 256, kind) for kind in ("floats", "streamed")),
        (ZCA, (1, 28, 28), 256, "8-bit"),
        (PCA, (3, 32, 32), 256, "8-bit"),
        (PatchZCA, (3, 64, 64), 256, "8-bit"),
        (PatchZCA, (3, 224, 224), 32, "8-bit"),
    ]
    for step, shape, batch_size, kind in cases:
        data = ImageDataModule(
            as_source(pixels(4 * batch_size, shape, kind)),
            augment=rotate_flip_crop(shape[1:]),
            preprocess=[Standardize(), step()],
            batch_size=batch_size,
            val_size=0,
            stream=kind == "streamed",
        )
        yield batch_row(data, kind, device)
