"""The well-known data sets: their readers on small files, and their published values."""

import gzip
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import URLError

import numpy as np
import pytest
import scipy.io
import torch
from helpers import (
    collect,
    error,
    pictures,
    reference_standardize,
    reference_zca,
    train,
    unit,
)
from torchvision import datasets
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources
from whitelight.models.networks import NearestMean

COLOR, LABELS = pictures(10, (3, 32, 32)).numpy(), np.arange(10, dtype=np.uint8)


@pytest.fixture
def offline(monkeypatch):
    def fail(*args, **kwargs):
        raise URLError("no network")

    for kind in (datasets.CIFAR10, datasets.MNIST, datasets.SVHN, datasets.STL10):
        monkeypatch.setattr(kind, "download", fail)


def write_cifar(root):
    (root / "cifar-10-batches-bin").mkdir()
    for name in (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"):
        np.column_stack([LABELS, COLOR.reshape(10, -1)]).tofile(
            root / f"cifar-10-batches-bin/{name}.bin"
        )
    return root / "cifar-10-batches-bin/data_batch_3.bin"


def write_idx(root, name="MNIST", labels=LABELS):
    raw = root / name / "raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, 10, 32, 32) + COLOR[:, 0].tobytes()
        )
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 2049, 10) + labels.tobytes()
        )
    return raw / "train-images-idx3-ubyte"


def test_each_reader_gives_its_files_pixels(tmp_path, offline, monkeypatch):
    write_cifar(tmp_path), write_idx(tmp_path), write_idx(tmp_path, "FashionMNIST")
    for split in ("train", "test"):  # SVHN labels the digit 0 as 10
        arrays = {"X": COLOR.transpose(2, 3, 1, 0), "y": np.where(LABELS, LABELS, 10)[:, None]}
        scipy.io.savemat(tmp_path / f"{split}_32x32.mat", arrays)
    monkeypatch.setattr(datasets.SVHN, "_check_integrity", lambda self: True)

    def hundred(self, root, train, download):
        self.data, self.targets = COLOR.transpose(0, 2, 3, 1), LABELS.tolist()
        self.classes = [f"class {n}" for n in range(100)]

    monkeypatch.setattr(datasets.CIFAR100, "__init__", hundred)
    for kind in (
        sources.CIFAR10,
        sources.CIFAR100,
        sources.SVHN,
        sources.MNIST,
        sources.FashionMNIST,
    ):
        data = kind(tmp_path).load()
        np.testing.assert_array_equal(
            data.splits["test"].images, COLOR[:, : 1 if "MNIST" in kind.__name__ else 3]
        )
        assert data.splits["test"].labels.tolist() == list(range(10))
        assert len(data.classes) == (100 if kind is sources.CIFAR100 else 10)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("place", [".", "FashionMNIST/raw", "fashion-mnist"])
def test_the_four_files_need_no_download(place, zipped, tmp_path, offline):
    (folder := tmp_path / "data" / place).mkdir(parents=True)
    for path in write_idx(tmp_path).parent.iterdir():
        content = gzip.compress(path.read_bytes()) if zipped else path.read_bytes()
        (folder / f"{path.name}{'.gz' * zipped}").write_bytes(content)
    data = sources.FashionMNIST(tmp_path / "data").load()
    np.testing.assert_array_equal(data.splits["test"].images, COLOR[:, :1])
    assert (data.splits["train"].labels.tolist(), data.classes[9]) == (list(LABELS), "Ankle boot")
    path = min(folder.iterdir())
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated or damaged"):
        sources.FashionMNIST(tmp_path / "data").load()


def test_mnists_files_are_not_taken_for_fashion_mnists(tmp_path, offline):
    folder = write_idx(tmp_path).parent
    labels = [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]
    (folder / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 10) + bytes(labels))
    assert sources.MNIST(folder).load().splits["train"].labels.tolist() == labels
    with pytest.raises(ValueError, match="FashionMNIST is missing"):
        sources.FashionMNIST(folder).load()


def write_stl10(root):
    (folder := root / "stl10_binary").mkdir()
    for seed, (name, count) in enumerate([("train", 10), ("test", 4), ("unlabeled", 3)]):
        pictures(count, (3, 96, 96), seed).numpy().tofile(folder / f"{name}_X.bin")
        if name != "unlabeled":
            (LABELS[:count] + 1).tofile(folder / f"{name}_y.bin")
    return folder / "unlabeled_X.bin"


def test_stl10_is_what_torchvision_reads(tmp_path, offline, monkeypatch):
    write_stl10(tmp_path)
    monkeypatch.setattr(datasets.STL10, "_check_integrity", lambda self: True)
    for name, unlabelled, theirs in [
        ("train", True, "train+unlabeled"),
        ("train", False, "train"),
        ("test", True, "test"),
    ]:
        split = sources.STL10(tmp_path, unlabelled=unlabelled).load().splits[name]
        expected = datasets.STL10(tmp_path, theirs)
        np.testing.assert_array_equal(split.images, expected.data)
        np.testing.assert_array_equal(split.labels, expected.labels)


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "SVHN", "STL10"])
def test_a_failed_download_says_what_to_do(name, tmp_path, offline):
    with pytest.raises(
        ValueError, match=rf"no network.*\nPut .* in {tmp_path}, or use data=digits"
    ):
        getattr(sources, name)(tmp_path).load()


@pytest.mark.parametrize(
    ("write", "kind"),
    [(write_cifar, sources.CIFAR10), (write_idx, sources.MNIST), (write_stl10, sources.STL10)],
)
def test_truncated_and_missing_files(write, kind, tmp_path, offline):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match="truncated"):
        kind(tmp_path).load()
    path.unlink()
    with pytest.raises(ValueError, match=path.name):
        kind(tmp_path).load()


def test_a_reader_waits_for_a_download_that_is_under_way(tmp_path, monkeypatch):
    halfway, downloads = threading.Event(), []

    def download(self):
        if not self._check_exists():
            downloads.append(path := write_idx(tmp_path))
            content = path.read_bytes()
            path.write_bytes(content[:99])
            halfway.set()
            time.sleep(0.3)
            path.write_bytes(content)

    monkeypatch.setattr(datasets.MNIST, "download", download)
    with ThreadPoolExecutor(1) as pool:  # a file's lock holds between threads as between processes
        first = pool.submit(sources.MNIST(tmp_path).load)
        assert halfway.wait(60)
        both = sources.MNIST(tmp_path).load(), first.result()
    assert [len(data.splits["train"].images) for data in both] == [10, 10]
    assert len(downloads) == 1


@pytest.mark.parametrize(
    ("kind", "mean", "std", "digits"),
    [
        (sources.CIFAR10, [0.491400, 0.482158, 0.446531], [0.247032, 0.243485, 0.261588], 6),
        (sources.MNIST, [0.1307], [0.3081], 4),
    ],
)
def test_channel_statistics(kind, mean, std, digits, real_data):
    step = Standardize()
    ImageDataModule(
        kind(real_data), augment=[v2.RandomRotation(30)], preprocess=[step], val_size=0
    ).setup()
    assert step.mean.flatten().round(decimals=digits).tolist() == mean
    assert step.std.flatten().round(decimals=digits).tolist() == std


def test_mnist_nearest_mean(real_data, tmp_path):
    metrics = train(tmp_path, "data=mnist", "model=nearest_mean", "preprocess=none", "val_size=0")
    assert (round(metrics["test_accuracy"] * 10_000), metrics["test_count"]) == (8203, 10_000)


def test_mnist_three_against_seven(real_data):
    pairs = {
        name: (split.images[keep], split.labels[keep])
        for name, split in sources.MNIST(real_data).load().splits.items()
        if (keep := torch.isin(split.labels, torch.tensor([3, 7]))).any()
    }
    data = ImageDataModule(sources.Arrays(**pairs), val_size=0)
    network = NearestMean(data.shape, 2, distance="absolute")
    network.fit(data.batches("train"))
    images, labels = collect(data.batches("test"))
    assert labels[network(images).argmax(1) == labels].bincount().tolist() == [926, 1013]


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "mirror"])
def whitened_cifar10(request, real_data):
    """A source, whether it is mirrored, and its test images as float64 whitens them."""
    splits, mirror = sources.CIFAR10(real_data).load().splits, request.param
    fitted, test = (split.images[:n] for split, n in zip(splits.values(), (8000, 256), strict=True))
    source = sources.Arrays(
        (fitted, splits["train"].labels[:8000]), (test, splits["test"].labels[:256])
    )
    standardized = [reference_standardize(unit(fitted), unit(x)) for x in (fitted, test)]
    return source, mirror, reference_zca(*standardized, 1e-5, mirror=mirror)


@pytest.mark.slow
def test_zca_on_cifar10_at_the_smallest_eps(whitened_cifar10, device):
    source, mirror, expected = whitened_cifar10
    data = ImageDataModule(source, preprocess=[Standardize(), ZCA(1e-5, mirror=mirror)], val_size=0)
    assert error(next(data.batches("test", device))[0], expected) < 1e-4
