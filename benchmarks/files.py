"""Reading sources, and the commands, from the start of the process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from whitelight.datamodules import sources
from whitelight.datamodules.cache import Cache

from .cifar import drain
from .harness import Row, peak_megabytes, race


def _write_folder(root: Path, images: torch.Tensor, side: int, suffix: str) -> None:
    for number, image in enumerate(images):
        (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image.permute(1, 2, 0).numpy()).resize((side, side))
        picture.save(root / str(number % 10) / f"{number}.{suffix}")


def _folder_rows(root: Path, name: str, size: int, device: torch.device) -> Iterator[Row]:
    def load(cache: Path | None) -> None:
        with tempfile.TemporaryDirectory() as empty:
            sources.Folder(root / name, size).load(Cache(cache or empty))

    transform = v2.Compose([v2.Resize(size), v2.PILToTensor()])
    works = (
        partial(load, None),
        partial(load, root / "cache"),
        lambda: drain(ImageFolder(root / name, transform)),
    )
    first, second, peer = race(*works, rounds=3)
    yield Row(
        f"{name}, first load",
        first,
        "one ImageFolder pass",
        peer,
        None,
        peak_megabytes(works[0], device),
    )
    yield Row(
        f"{name}, second load",
        second,
        "one ImageFolder pass",
        peer,
        10,
        peak_megabytes(works[1], device),
    )


def folders(source: sources.Source, device: torch.device) -> Iterator[Row]:
    images = source.load().splits["train"].images
    with tempfile.TemporaryDirectory() as scratch:
        for name, count, side, suffix, size in (
            ("5,000 PNGs of 32×32", 5000, 32, "png", 32),
            ("1,000 JPEGs of 256×256 to 64×64", 1000, 256, "jpg", 64),
        ):
            _write_folder(Path(scratch, name), images[:count], side, suffix)
            yield from _folder_rows(Path(scratch), name, size, device)


def arrays(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Loading a source, against one pass over the same data as a map-style data set."""
    train = source.load().splits["train"]
    pixels, labels = train.images[:10_000], train.labels[:10_000]
    floats = pixels.permute(0, 2, 3, 1).contiguous() / 255
    as_pillow = [
        (v2.functional.to_pil_image(x), int(y)) for x, y in zip(pixels, labels, strict=True)
    ]

    def one_pass(dataset: object, **options: object) -> object:
        return lambda: drain(DataLoader(dataset, 256, **options))

    def from_pillow(items: list) -> torch.Tensor:
        return torch.stack([v2.functional.pil_to_tensor(image) for image, _ in items])

    for name, make, peer in (
        (
            "`CIFAR10`, binary files",
            partial(sources.CIFAR10, source.root),
            one_pass(TensorDataset(train.images, train.labels)),
        ),
        (
            "`Arrays`, 10,000 in NHWC floats",
            partial(sources.Arrays, (floats, labels)),
            one_pass(TensorDataset(floats, labels)),
        ),
        (
            "`Datasets`, 10,000 Pillow images",
            partial(sources.Datasets, as_pillow),
            one_pass(as_pillow, collate_fn=from_pillow),
        ),
    ):
        seconds, theirs = race(lambda make=make: make().load(), peer, rounds=3)
        memory = peak_megabytes(make().load, device)
        yield Row(name, seconds, "one DataLoader pass", theirs, None, memory)


def commands(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Whole processes, on CIFAR-10 with a warm cache. The baseline only imports the libraries."""
    with tempfile.TemporaryDirectory() as scratch:

        def process(*words: str) -> partial:
            return partial(subprocess.run, words, cwd=scratch, check=True, capture_output=True)

        scripts = Path(sys.executable).parent
        whitelight = partial(process, str(scripts / "whitelight"))
        data = f"data_dir={source.root.resolve()}"
        one_step = [
            "trainer.max_steps=1",
            "trainer.limit_val_batches=0",
            "trainer.limit_test_batches=1",
        ]
        Image.fromarray(np.zeros((32, 32, 3), np.uint8)).save(Path(scratch, "image.png"))
        works = {
            "`whitelight-train`, one step": process(
                str(scripts / "whitelight-train"), data, "hydra.run.dir=run", *one_step
            ),
            "`--help`": whitelight("--help"),
            "`preview`": whitelight("preview", "p.png", "--force", data),
            "`export-data`": whitelight("export-data", "d.npz", "--force", data),
            "`export-stats`": whitelight("export-stats", "s.npz", "--force", data),
            "`export-model`": whitelight("export-model", "run", "m.pt2", "--force"),
            "`predict`": whitelight("predict", "run", "image.png"),
            "`report`": whitelight("report", "run"),
        }
        next(iter(works.values()))()  # fills the cache
        baseline = process(sys.executable, "-c", "import lightning, torchvision")
        *seconds, imports = race(*works.values(), baseline, rounds=1, warm=False)
        for name, taken in zip(works, seconds, strict=True):
            yield Row(name, taken, "importing Lightning and torchvision", imports)
