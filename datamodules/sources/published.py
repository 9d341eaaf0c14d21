"""The well-known data sets."""

from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any, ClassVar

import numpy as np
import torch
from filelock import FileLock
from torchvision import datasets

from ..loading.holdout import stratified_split
from ..storage.cache import Cache
from .arrays import Arrays
from .base import Data, Source, Split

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


class MNIST(Torchvision):
    """MNIST (LeCun, Cortes and Burges)."""

    dataset = datasets.MNIST
    files = (
        "MNIST/raw/ with train-images-idx3-ubyte, train-labels-idx1-ubyte, "
        "t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte"
    )

    def class_names(self, dataset: Any) -> list[str]:
        return DIGITS


class FashionMNIST(Torchvision):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf)."""

    dataset = datasets.FashionMNIST
    files = f"Fashion{MNIST.files}"


class SVHN(Torchvision):
    """The cropped Street View House Numbers (Netzer et al.), without the extra split."""

    files = "train_32x32.mat and test_32x32.mat"

    def open(self, *, train: bool, download: bool) -> Any:
        return datasets.SVHN(self.root, "train" if train else "test", download=download)

    def contents(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data, dataset.labels

    def class_names(self, dataset: Any) -> list[str]:
        return DIGITS


class Digits(Source):
    """scikit-learn's 1,797 8×8 digits (Alpaydin and Kaynak). A fixed fifth is the test set."""

    def read(self, cache: Cache) -> Data:
        from sklearn.datasets import load_digits  # noqa: PLC0415  (half a second to import)

        digits = load_digits()
        train, test = (
            (digits.images[rows.numpy()], digits.target[rows.numpy()])
            for rows in stratified_split(torch.from_numpy(digits.target), 0.2)
        )
        return Arrays(train, test, pixel_range=(0, 16)).read(cache)
