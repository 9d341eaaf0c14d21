"""Loading each format that data is published in, against its usual reader."""

import gzip
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import torch
from PIL import Image
from torchvision.datasets import STL10, ImageFolder
from torchvision.datasets.utils import calculate_md5
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from whitelight.datamodules import sources

from .harness import Row, Work
from .sources import first_and_second, passes_over, write_folder

Case = tuple[str, Work, list[tuple[str, Work]]]  # a name, what makes the source, and the peers


def _pillow_images(images: torch.Tensor) -> list[Image.Image]:
    return [to_pil_image(image) for image in images]


def _opened(files: list[Path]) -> torch.Tensor:
    return torch.stack([pil_to_tensor(Image.open(file).convert("RGB")) for file in files])


def _parquet(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    import datasets  # noqa: PLC0415  (a second to import)

    datasets.disable_progress_bars()
    features = datasets.Features(img=datasets.Image(), label=datasets.ClassLabel(num_classes=10))
    rows = {"img": _pillow_images(images), "label": labels.tolist()}
    datasets.Dataset.from_dict(rows, features).to_parquet(path := root / "train.parquet")
    stored = datasets.Dataset.from_parquet(str(path), cache_dir=root / "theirs")

    def stacked(items: list) -> torch.Tensor:
        return torch.stack([pil_to_tensor(item["img"]) for item in items])

    passes = passes_over(lambda: stored, collate_fn=stacked)
    peers = [(f"`datasets`, {name}", work) for name, work in passes]
    return f"`Table`, parquet of {len(images):,} PNGs", partial(sources.Table, path), peers


def _pixel_csv(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    frame = pd.DataFrame(images[:, 0, :28, :28].flatten(1).numpy()).add_prefix("pixel")
    frame.assign(label=labels.numpy()).to_csv(path := root / "train.csv", index=False)

    def read(engine: str) -> np.ndarray:
        return pd.read_csv(path, engine=engine).drop(columns="label").to_numpy(np.uint8)

    peers = [(f"pandas, {engine} engine", partial(read, engine)) for engine in ("c", "pyarrow")]
    return f"`Table`, CSV of {len(images):,} × 784 pixels", partial(sources.Table, path), peers


def _file_csv(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    (root / "train").mkdir()
    for number, image in enumerate(_pillow_images(images)):
        image.save(root / f"train/{number}.png")
    pd.DataFrame({"label": labels.numpy()}).to_csv(root / "labels.csv", index_label="id")

    def files() -> list[Path]:
        return [root / f"train/{name}.png" for name in pd.read_csv(root / "labels.csv")["id"]]

    peers = [(f"Pillow, {name}", work) for name, work in passes_over(files, collate_fn=_opened)]
    return f"`Table`, CSV naming {len(images):,} PNGs", partial(sources.Table, root), peers


def _tiny_imagenet(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    write_folder(root / "train", images[:4000], 64, "JPEG")
    write_folder(root / "val/images", images[:1], 64, "JPEG")
    (root / "val/val_annotations.txt").write_text("0.JPEG\t0\n")
    peers = passes_over(partial(ImageFolder, root / "train", v2.PILToTensor()))
    return "`TinyImageNet`, 4,000 JPEGs", partial(sources.TinyImageNet, root), peers


def _tiffs(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    files = [root / f"{number}.tif" for number in range(500)]
    for file, image in zip(files, images.numpy(), strict=False):
        bands = np.tile(image * np.uint16(16), (5, 2, 2))[:13].transpose(1, 2, 0)
        tifffile.imwrite(file, bands, photometric="minisblack", planarconfig="contig")

    def stacked(batch: list[Path]) -> torch.Tensor:
        values = np.stack([tifffile.imread(file).transpose(2, 0, 1) for file in batch])
        return torch.from_numpy(values / np.float32(4095))

    peers = [(f"tifffile, {n}", work) for n, work in passes_over(lambda: files, collate_fn=stacked)]
    ours = partial(sources.Folder, root, channels=13, pixel_range=(0, 4095))
    return "`Folder`, 500 TIFFs of 64×64×13", ours, peers


def _medmnist(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    arrays = {"train_images": images.permute(0, 2, 3, 1), "train_labels": labels[:, None]}
    np.savez_compressed(path := root / "set.npz", **arrays)
    name = f"`Arrays`, MedMNIST's `.npz` of {len(images):,}"
    return name, partial(sources.Arrays, path=path), [("`np.load`", lambda: dict(np.load(path)))]


def _gzipped_idx(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    grey = images[:, 0, :28, :28].numpy()
    for split in ("train", "t10k"):
        for name, array in (("images-idx3", grey), ("labels-idx1", labels.byte().numpy())):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (root / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))

    def read() -> list[np.ndarray]:
        return [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8) for f in root.glob("*.gz")]

    name = f"`FashionMNIST`, {2 * len(images):,} gzipped"
    return name, partial(sources.FashionMNIST, root), [("`gzip` and NumPy", read)]


def _stl10(root: Path, images: torch.Tensor, labels: torch.Tensor) -> Case:
    (folder := root / "stl10_binary").mkdir()
    for name, count in (("train", 250), ("test", 400), ("unlabeled", 5000)):
        images[:count].repeat(1, 1, 3, 3).numpy().tofile(folder / f"{name}_X.bin")
        (labels[:count] + 1).byte().numpy().tofile(folder / f"{name}_y.bin")

    class Stored(STL10):  # which checks these files' sums in place of the real ones'
        train_list, test_list = (
            [[name, calculate_md5(folder / name)] for name, _ in files]
            for files in (STL10.train_list, STL10.test_list)
        )

    peer = "torchvision", lambda: [Stored(root, split) for split in ("train+unlabeled", "test")]
    return "`STL10`, a twentieth of its size", partial(sources.STL10, root), [peer]


def published(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """Each format that data is published in, made from 10,000 of the source's images."""
    train = source.load().splits["train"]
    formats = (
        _parquet,
        _pixel_csv,
        _file_csv,
        _tiny_imagenet,
        _tiffs,
        _medmnist,
        _gzipped_idx,
        _stl10,
    )
    for write in formats:
        with tempfile.TemporaryDirectory() as scratch:
            case = write(Path(scratch), train.images[:10_000], train.labels[:10_000])
            yield from first_and_second(*case, device)
