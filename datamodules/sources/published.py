"""The well-known data sets."""

import math
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any, ClassVar

import numpy as np
import torch
from filelock import FileLock
from torchvision import datasets

from ..ops.stratify import stratified_split
from ..storage.cache import Cache
from . import idx
from .arrays import Arrays
from .base import Data, Source, Split
from .caching import cached, stamps
from .folder import Folder
from .labels import NO_LABEL
from .layouts import allocate, as_tensor
from .tree import ANNOTATIONS

DIGITS = [str(digit) for digit in range(10)]


class Torchvision(Source):
    """A data set that torchvision finds in `root`, or downloads there."""

    dataset: ClassVar[Any]
    files: ClassVar[str]  # what to put into `root` by hand

    def __init__(self, root: str | Path = "data") -> None:
        self.root = Path(root).expanduser()

    def open(self, *, train: bool, download: bool) -> Any:
        return self.dataset(self.root, train=train, download=download)

    def contents(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data, dataset.targets

    def class_names(self, dataset: Any) -> list[str]:
        return list(dataset.classes)

    def read(self, cache: Cache) -> Data:
        train, test = self._find_or_download(train=True), self._find_or_download(train=False)
        classes = self.class_names(train)
        return Arrays(self.contents(train), self.contents(test), classes=classes).read(cache)

    def _find_or_download(self, *, train: bool) -> Any:
        name = type(self).__name__
        with suppress(Exception):  # torchvision has no kinds of its own
            return self.open(train=train, download=False)
        try:
            # Another process may be halfway through the download. After it, ours finds the files.
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / f"{name}.lock"):
                return self.open(train=train, download=True)
        except Exception as error:
            raise ValueError(
                f"{name} is missing, truncated or damaged in {self.root}, and a download didn't "
                f"mend that ({shorten(str(error), 200)}).\n"
                f"Put {self.files} in {self.root.resolve()}, "
                "or use data=digits, which works offline."
            ) from error


class CIFAR10(Torchvision):
    """CIFAR-10 (Krizhevsky, Nair and Hinton), from its binary files if `root` has them."""

    dataset = datasets.CIFAR10
    files = (
        "cifar-10-python.tar.gz, or cifar-10-batches-bin/ with data_batch_1.bin to "
        "data_batch_5.bin and test_batch.bin"
    )
    classes = (
        "airplane",
        "automobile",
        "bird",
        "cat",
        "deer",
        "dog",
        "frog",
        "horse",
        "ship",
        "truck",
    )
    RECORD = 1 + 3 * 32 * 32  # a label, then the pixels

    def read(self, cache: Cache) -> Data:
        names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
        for folder in (self.root / "cifar-10-batches-bin", self.root):
            if any((folder / name).exists() for name in names):
                return self._read_binary([folder / name for name in names])
        return super().read(cache)

    def _read_binary(self, paths: list[Path]) -> Data:
        if missing := [path for path in paths if not path.exists()]:
            raise ValueError(f"{missing[0]} is missing: CIFAR-10 has six binary files.")
        sizes = [path.stat().st_size for path in paths]
        whole = 10_000 * self.RECORD in sizes  # else a smaller set in the same format
        for path, size in zip(paths, sizes, strict=True):
            if not size or size % self.RECORD or (whole and size != 10_000 * self.RECORD):
                raise ValueError(f"{path} is truncated or damaged: it has {size:,} bytes.")

        def split(files: list[Path]) -> Split:
            records = [np.memmap(path, mode="r").reshape(-1, self.RECORD) for path in files]
            images = np.concatenate([part[:, 1:] for part in records]).reshape(-1, 3, 32, 32)
            labels = np.concatenate([part[:, 0] for part in records])
            return Split(torch.from_numpy(images), torch.from_numpy(labels).long())

        return Data({"train": split(paths[:5]), "test": split(paths[5:])}, list(self.classes))


class CIFAR100(Torchvision):
    """CIFAR-100 (Krizhevsky, Nair and Hinton), with its fine labels."""

    dataset = datasets.CIFAR100
    files = "cifar-100-python.tar.gz"


class IdxFiles(Torchvision):
    """MNIST or a set in its format: four IDX files, each perhaps gzipped."""

    folders: ClassVar[tuple[str, ...]]  # where they may lie in `root`; torchvision's place first
    classes: ClassVar[list[str]]
    first_labels: ClassVar[list[int]]  # all these sets have the same file names

    def class_names(self, dataset: Any) -> list[str]:
        return self.classes

    def read(self, cache: Cache) -> Data:
        for folder in (*self.folders, "."):
            if paths := idx.find_files(self.root / folder):
                try:
                    data = self._read_files(paths, cache)
                except ValueError:
                    if folder == self.folders[0]:  # a download, which may be under way
                        break
                    raise
                if folder != "." or not self._is_another_set(data):
                    return data
        return super().read(cache)

    def _read_files(self, paths: list[Path], cache: Cache) -> Data:
        def read() -> Data:
            arrays = [idx.read_array(path) for path in paths]
            return Arrays(arrays[:2], arrays[2:], classes=self.classes).read(cache)

        if not any(path.suffix == ".gz" for path in paths):
            return read()
        return cached(cache, "idx", f"{type(self).__name__} {stamps(paths)}", read)

    def _is_another_set(self, data: Data) -> bool:
        found = data.splits["train"].labels[: len(self.first_labels)].tolist()
        known = MNIST.first_labels, FashionMNIST.first_labels
        return found in known and found != self.first_labels


class MNIST(IdxFiles):
    """MNIST (LeCun, Cortes and Burges)."""

    dataset = datasets.MNIST
    files = f"{', '.join(idx.NAMES)}, gzipped or not,"
    folders = ("MNIST/raw", "MNIST", "mnist")
    classes = DIGITS
    first_labels: ClassVar = [5, 0, 4, 1, 9, 2, 1, 3]


class FashionMNIST(IdxFiles):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf)."""

    dataset = datasets.FashionMNIST
    files = MNIST.files
    folders = ("FashionMNIST/raw", "FashionMNIST", "fashion-mnist", "fashion_mnist", "fashion")
    classes = datasets.FashionMNIST.classes
    first_labels: ClassVar = [9, 0, 0, 3, 0, 2, 7, 2]


class SVHN(Torchvision):
    """The cropped Street View House Numbers (Netzer et al.), without the extra split."""

    files = "train_32x32.mat and test_32x32.mat"

    def open(self, *, train: bool, download: bool) -> Any:
        return datasets.SVHN(self.root, "train" if train else "test", download=download)

    def contents(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data, dataset.labels

    def class_names(self, dataset: Any) -> list[str]:
        return DIGITS


class STL10(Torchvision):
    """STL-10 (Coates, Lee and Ng), from its binary files.

    Args:
        root: Holds `stl10_binary/`, or its files.
        unlabelled: Let the 100,000 images without a label follow the 5,000 training images.
    """

    files = (
        "stl10_binary.tar.gz, or stl10_binary/ with train_X.bin, unlabeled_X.bin and the others,"
    )
    classes = ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck")
    SHAPE = (3, 96, 96)

    def __init__(self, root: str | Path = "data", *, unlabelled: bool = True) -> None:
        super().__init__(root)
        self.unlabelled = unlabelled

    def open(self, *, train: bool, download: bool) -> Any:
        return datasets.STL10(self.root, "train" if train else "test", download=download)

    def read(self, cache: Cache) -> Data:
        folder = self.root if (self.root / "train_X.bin").exists() else self.root / "stl10_binary"
        parts = {
            "train": ["train", "unlabeled"] if self.unlabelled else ["train"],
            "test": ["test"],
        }
        names = [f"{part}_X.bin" for split in parts.values() for part in split]
        names += ["train_y.bin", "test_y.bin"]
        if not all((folder / name).exists() for name in names):
            self._find_or_download(train=True)
            folder = self.root / "stl10_binary"

        def read() -> Data:
            return Data({s: self._split(folder, parts[s]) for s in parts}, list(self.classes))

        return cached(cache, "stl", stamps((folder / name).resolve() for name in names), read)

    def _split(self, folder: Path, parts: list[str]) -> Split:
        """The first part has labels."""
        stored = [self._images(folder / f"{part}_X.bin") for part in parts]
        numbers = np.fromfile(folder / f"{parts[0]}_y.bin", np.uint8)  # from 1
        if len(numbers) != len(stored[0]):
            raise ValueError(f"{folder}/{parts[0]}_X.bin or _y.bin is truncated or damaged.")
        images = allocate((sum(map(len, stored)), *self.SHAPE), np.uint8)
        torch.cat(stored, out=torch.from_numpy(images))
        labels = torch.full((len(images),), NO_LABEL)
        labels[: len(numbers)] = torch.from_numpy(numbers).long() - 1
        return Split(torch.from_numpy(images), labels)

    def _images(self, path: Path) -> torch.Tensor:
        if not (size := path.stat().st_size) or size % math.prod(self.SHAPE):
            raise ValueError(f"{path} is truncated or damaged: it has {size:,} bytes.")
        return as_tensor(np.memmap(path, mode="r")).view(-1, *self.SHAPE).mT  # stored by column


class TinyImageNet(Source):
    """Tiny ImageNet (Le and Yang). As in papers, its labelled `val` folder is the test split."""

    def __init__(self, root: str | Path = "data") -> None:
        self.root = Path(root).expanduser()

    def read(self, cache: Cache) -> Data:
        for folder in (self.root / "tiny-imagenet-200", self.root):
            if (folder / "val" / ANNOTATIONS).exists():
                return Folder(folder, splits={"train": "train", "test": "val"}).read(cache)
        raise ValueError(
            f"Tiny ImageNet is not in {self.root.resolve()}: unpack tiny-imagenet-200.zip there."
        )


class Digits(Source):
    """scikit-learn's 1,797 8×8 digits (Alpaydin and Kaynak). A fixed fifth is the test set."""

    def read(self, cache: Cache) -> Data:
        from sklearn.datasets import load_digits  # noqa: PLC0415  (half a second to import)

        digits = load_digits()
        train, test = (
            (digits.images[rows.numpy()], digits.target[rows.numpy()])
            for rows in stratified_split(torch.from_numpy(digits.target), 0.2)
        )
        data = Arrays(train, test, pixel_range=(0, 16)).read(cache)
        return Data(data.splits, data.classes)  # image files of digits have the usual range
