"""What holds for all sources, a user's own among them."""

import numpy as np
import pytest
import torch
from helpers import collect, pictures, train
from PIL import Image
from second_device import DEVICE
from test_folder import put, write_tiny_imagenet
from test_published import write_cifar, write_idx, write_stl10
from torchvision.transforms import v2

from whitelight.datamodules import ImageDataModule, Standardize, sources

X, Y = pictures(12).numpy(), np.arange(12) % 3


class Own(sources.Source):
    def read(self, cache):
        return sources.Data({"train": sources.Split(X, Y)}, ["a", "b", "c"])


def folder(root, dtype):
    for number, image in enumerate(X[:, 0].astype(dtype) * (1 if dtype == "u1" else 16)):
        put(root / f"{Y[number]}/{number}.png", Image.fromarray(image))
    return sources.Folder(root)


def mapped(root):
    np.save(root / "x.npy", X.transpose(0, 2, 3, 1))
    return sources.Arrays((root / "x.npy", Y))


def table(root):
    rows = np.column_stack([Y, X.reshape(12, -1)])
    np.savetxt(root / "rows.csv", rows, "%d", ",")
    return sources.Table(root / "rows.csv", label=0, shape=(3, 8, 8))


def from_torchvision(kind):
    class Stored:
        data, targets, labels, classes = X, Y, Y, "abc"

    def make(root):
        return type("Stub", (kind,), {"open": lambda *_, **__: Stored})(root)

    return make


SOURCES = {
    "Arrays": lambda root: sources.Arrays((X, Y)),
    "Arrays on disk": mapped,
    "Arrays, soft": lambda root: sources.Arrays((X - 0.5, np.eye(3)[Y] / 2), preprocessed=True),
    "Arrays, unlabelled": lambda root: sources.Arrays(X),
    "CIFAR10": lambda root: write_cifar(root) and sources.CIFAR10(root),
    "CIFAR100": from_torchvision(sources.CIFAR100),
    "Datasets": lambda root: sources.Datasets(list(zip(X, Y, strict=True))),
    "Digits": lambda root: sources.Digits(),
    "FashionMNIST": lambda root: write_idx(root, "FashionMNIST") and sources.FashionMNIST(root),
    "Folder": lambda root: folder(root, "u1"),
    "Folder, deep": lambda root: folder(root, "u2"),
    "MNIST": lambda root: write_idx(root) and sources.MNIST(root),
    "STL10": lambda root: write_stl10(root) and sources.STL10(root),
    "SVHN": from_torchvision(sources.SVHN),
    "Source": lambda root: Own(),
    "Table": table,
    "TinyImageNet": lambda root: sources.TinyImageNet(write_tiny_imagenet(root)),
}


def test_no_source_is_left_out():
    exported = {name: getattr(sources, name) for name in sources.__all__}
    kinds = {n for n, kind in exported.items() if isinstance(kind, type) and hasattr(kind, "read")}
    assert kinds <= SOURCES.keys()


@pytest.mark.parametrize("name", SOURCES)
def test_the_second_device_gets_the_cpus_batches(name, tmp_path):
    source = SOURCES[name](tmp_path)
    steps = {"augment": [v2.RandomHorizontalFlip()], "preprocess": [Standardize()]}
    if source.load().preprocessed:
        del steps["preprocess"]
    for split in source.load().splits:
        (images, labels), (expected_images, expected_labels) = (
            collect(ImageDataModule(source, val_size=0, **steps).batches(split, device))
            for device in (DEVICE, "cpu")
        )
        assert images.device.type == labels.device.type == DEVICE.type
        torch.testing.assert_close(images.cpu(), expected_images)
        assert labels.cpu().equal(expected_labels)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sources.Split(X[:, 0], Y), r"\(N, C, H, W\)"),
        (lambda: sources.Split(X.astype(int), Y), "uint8 or floats"),
        (lambda: sources.Split(X, Y / 2), r"\(N,\) integers"),
        (lambda: sources.Data({"training": sources.Split(X)}), "must be train"),
        (lambda: sources.Data({"train": sources.Split(X, Y)}), "outside its 0 classes"),
    ],
)
def test_a_users_source_is_told_what_is_wrong(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_a_changed_setting_is_refused(tmp_path):
    for source in (folder(tmp_path, "u1"), table(tmp_path), SOURCES["Datasets"](tmp_path)):
        with pytest.raises(ValueError, match="size can't be changed"):
            source.size = 64


@pytest.mark.parametrize(
    ("name", "write", "overrides", "tested"),
    [
        ("table", table, ["data.path={}/rows.csv", "data.label=0", "data.shape=[3,8,8]"], None),
        ("stl10", write_stl10, ["data_dir={}", "data.unlabelled=true"], 4),
        ("tiny_imagenet", write_tiny_imagenet, ["data_dir={}"], 3),
    ],
)
def test_the_configs_train(name, write, overrides, tested, tmp_path):
    write(tmp_path)
    settings = [f"data={name}", "model=linear", "trainer.max_epochs=1", "val_size=0"]
    metrics = train(tmp_path / "run", *settings, *(text.format(tmp_path) for text in overrides))
    assert metrics.get("test_count") == tested
