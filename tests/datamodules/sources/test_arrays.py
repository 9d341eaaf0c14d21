import io
import zipfile

import numpy as np
import PIL.Image
import pytest
import torch
import torchvision.transforms as v1
from helpers import collect, pictures
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import TensorDataset

from whitelight.datamodules import ImageDataModule, sources

X, Y = pictures(12, (3, 6, 7)).numpy(), np.arange(12) % 3
SOFT = np.eye(3)[Y] * 0.7 + 0.1
NHWC = X.transpose(0, 2, 3, 1)


def loaded(source):
    split = source.load().splits["train"]
    return split.images.numpy(), split.labels.numpy()


@pytest.mark.parametrize(
    ("images", "options"),
    [
        (torch.from_numpy(X), {}),
        (NHWC, {}),
        (list(NHWC), {}),
        (X[::-1].copy()[::-1], {}),
        (X.astype(np.uint16) * 257, {}),
        ((X.astype(np.uint16) * 257).astype(">u2"), {}),
        *((X.astype(dtype), {}) for dtype in (np.uint16, np.int16, np.int64)),
        *(((X / 255).astype(dtype), {}) for dtype in (np.float16, np.float32, np.float64)),
        (X.astype(np.float32), {"pixel_range": (0, 255)}),
        ((X / 127.5 - 1).astype(np.float32), {"pixel_range": (-1, 1)}),
    ],
)
def test_every_spelling_of_the_pixels_gives_the_same_bytes(images, options):
    found = loaded(sources.Arrays((images, Y), **options))[0]
    np.testing.assert_array_equal(found, X, strict=True)


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 9)),
    last=st.booleans(),
)
def test_a_layout_is_inferred_right_or_asked_for(shape, last):
    images = pictures(12, shape).numpy()
    given_, layout = (images.transpose(0, 2, 3, 1), "NHWC") if last else (images, "NCHW")
    if max(given_.shape[1], given_.shape[3]) <= 4:
        with pytest.raises(ValueError, match="`layout`"):
            sources.Arrays((given_, Y)).load()
    else:
        np.testing.assert_array_equal(loaded(sources.Arrays((given_, Y)))[0], images)
    np.testing.assert_array_equal(loaded(sources.Arrays((given_, Y), layout=layout))[0], images)


def test_booleans_and_fine_values_keep_their_meaning():
    np.testing.assert_array_equal(
        loaded(sources.Arrays((X[:, 0] > 120, Y)))[0], 255 * (X[:, :1] > 120)
    )
    deep = X.astype(np.uint16) * 256 + 77
    data = ImageDataModule(sources.Arrays((deep, Y), (deep, Y)), eval_transform=[v1.Pad(1, 51)])
    expected = np.pad(deep / 65535, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=0.2)
    np.testing.assert_allclose(collect(data.batches("test"))[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (Y[:, None], "012"),
        (np.eye(3)[Y], "012"),
        (torch.tensor(Y, dtype=torch.float32), "012"),
        (Y * 4 + 2, ["2", "6", "10"]),
        (Y - 4, ["-4", "-3", "-2"]),
        (np.array(list("abé"))[Y], "abé"),
        (np.array(list("abc"), dtype=object)[Y], "abc"),
        (np.array([b"a", b"b", b"c"])[Y], "abc"),
    ],
)
def test_every_spelling_of_the_labels(labels, classes):
    data = sources.Arrays((X, labels), (X[1:3], labels[1:3])).load()
    assert data.classes == list(classes)
    assert data.splits["train"].labels.tolist() == Y.tolist()
    assert data.splits["test"].labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("labels", "options", "classes", "expected"),
    [
        ([5, -1, 3], {}, ["3", "5"], [1, -1, 0]),
        ([0, -1, 1], {}, ["0", "1"], [0, -1, 1]),
        ([1, -1, 1], {}, ["-1", "1"], [1, 0, 1]),
        ([1, -1, 1], {"classes": "ny"}, ["n", "y"], [1, 0, 1]),
        ([1, -1, 1], {"classes": "abc"}, ["a", "b", "c"], [1, -1, 1]),
        (np.array(["b", -1, "a"], object), {}, ["a", "b"], [1, -1, 0]),
        ([[0, 1], [0, 0], [1, 0]], {}, ["0", "1"], [1, -1, 0]),
        ([7, 7, 7], {}, ["7"], [0, 0, 0]),
        ([-1, -1, -1], {}, [], [-1, -1, -1]),
        (None, {}, [], [-1, -1, -1]),
    ],
)
def test_minus_one_means_no_label(labels, options, classes, expected):
    data = sources.Arrays((X[:3], labels), X[3:5], **options).load()
    assert (data.classes, data.splits["train"].labels.tolist()) == (classes, expected)
    assert data.splits["test"].labels.tolist() == [-1, -1]


def test_a_distilled_set_keeps_its_values_and_soft_labels():
    images, soft = X / 50 - 2, SOFT - 0.3
    soft[0] = 0
    data = sources.Arrays((images, soft), (images[:2], [2, 0]), preprocessed=True).load()
    train = data.splits["train"]
    assert (data.preprocessed, data.classes) == (True, ["0", "1", "2"])
    np.testing.assert_array_equal(train.images.numpy(), images.astype("f4"), strict=True)
    np.testing.assert_array_equal(train.labels.numpy(), soft.astype("f4"), strict=True)
    assert train.hard_labels.tolist() == [-1, *Y[1:]]
    assert data.splits["test"].labels.tolist() == [2, 0]


def with_nan():
    images = X / 255
    images[7, 1, 2, 3] = np.nan
    return images


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"train": (X.astype(float), Y)}, rf"from {X.min()} to {X.max()}.*pixel_range"),
        ({"train": (X.astype(int) - 128, Y)}, "pixel_range"),
        ({"train": (X / 255, Y), "test": (X * 1.0, Y)}, "test images.*pixel_range"),
        ({"train": (X, Y), "pixel_range": (0, 16)}, "outside 0 to 16"),
        ({"train": (X, Y), "pixel_range": (1, 0)}, "pixel_range"),
        ({"train": (with_nan(), Y)}, "Image 7 .* NaN"),
        ({"train": (X, Y[:-1])}, "12 images but 11 labels"),
        ({"train": (X, Y), "test": (X[:0], Y[:0])}, "test split is empty"),
        ({"train": (X, Y), "test": (X[..., :6], Y)}, r"\(3, 6, 6\).*\(3, 6, 7\)"),
        ({"train": (X, Y / 2)}, "Image 1 .* 0.5"),
        ({"train": (X, np.ones((12, 3)))}, "not one-hot"),
        ({"train": (X, Y), "test": (X, Y.astype(str))}, "names and others with numbers"),
        ({"train": (X.reshape(12, -1), Y)}, "NCHW, NHWC or NHW"),
        ({"train": ([X[0], X[1, :, :3]], Y[:2])}, "same shape"),
        ({"train": (X, Y, Y)}, "pair"),
        ({"train": (X, Y), "classes": "ab"}, "label 2 is outside the 2"),
        ({"train": (X, SOFT), "test": (X, Y + 1)}, "label 3 is outside the 3"),
        ({"train": (X, SOFT), "test": (X, SOFT[:, :2])}, "2 columns, but there are 3"),
        ({"train": (X, SOFT * np.nan)}, "image 0 .* not finite"),
        ({"train": X, "preprocessed": True}, "floats, but train holds uint8"),
        ({"train": with_nan(), "preprocessed": True}, "Image 7 .* NaN"),
    ],
)
def test_bad_arrays_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        sources.Arrays(**options).load()


def test_files(tmp_path):
    np.savez_compressed(
        tmp_path / "d.NPZ.npz", X_train=NHWC, y_train=Y, x_val=NHWC[:5], y_val=Y[:5]
    )
    assert ImageDataModule(sources.Arrays(path=tmp_path / "d.NPZ.npz")).sizes == {
        "train": 12,
        "val": 5,
    }
    np.save(tmp_path / "x_train.npy", np.asfortranarray(NHWC))
    np.save(tmp_path / "y_train.npy", Y)
    pair = tmp_path / "x_train.npy", tmp_path / "y_train.npy"
    for source in (sources.Arrays(path=tmp_path), sources.Arrays(pair)):
        assert source.load().splits["train"].on_disk
        np.testing.assert_array_equal(loaded(source)[0], X)


def test_medmnists_keys_and_their_second_load(tmp_path, monkeypatch):
    counts = {"train": 12, "val": 3, "test": 5}
    arrays = {f"{split}_images": NHWC[:n] for split, n in counts.items()}
    arrays |= {f"{split}_labels": Y[:n, None].astype("u1") for split, n in counts.items()}
    np.savez_compressed(tmp_path / "pathmnist.npz", **arrays)
    for _ in range(2):
        splits = sources.Arrays(path=tmp_path / "pathmnist.npz").load().splits
        for name, count in counts.items():
            np.testing.assert_array_equal(splits[name].images, X[:count])
            np.testing.assert_array_equal(splits[name].labels, Y[:count])
        monkeypatch.setattr(np, "load", None)


def test_a_file_of_images_alone_has_no_labels(tmp_path):
    np.savez(tmp_path / "x.npz", x_train=X)
    np.testing.assert_equal(loaded(sources.Arrays(path=tmp_path / "x.npz")), (X, [-1] * 12))


def test_an_exports_labels_are_taken_as_they_are(tmp_path):
    labels, notes = [1, -1] * 6, {"whitelight_format": 1, "preprocessed": True}
    np.savez(tmp_path / "x.npz", x_train=X - 0.5, y_train=labels, classes=["a", "b"], **notes)
    np.testing.assert_equal(loaded(sources.Arrays(path=tmp_path / "x.npz")), (X - 0.5, labels))


def test_bad_files_name_their_cause(tmp_path):
    np.savez(tmp_path / "pickled.npz", x_train=X, y_train=Y.astype(object))
    np.savez(tmp_path / "half.npz", x_train=X, y_train=Y, x_test=X)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "half.npz").read_bytes()[:999])
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "u1", "fortran_order": False, "shape": (10**9, 99, 99)}
    )
    with zipfile.ZipFile(tmp_path / "liar.npz", "w") as archive:
        archive.writestr("x_train.npy", header.getvalue())
    (tmp_path / "liar.npy").write_bytes(header.getvalue())
    causes = {"pickled.npz": "plain numbers", "half.npz": "no y_test", "absent.npz": "No such file"}
    for name in (*causes, "cut.npz", "liar.npz", "liar.npy"):
        with pytest.raises(ValueError, match=f"{name}.*{causes.get(name, '')}"):
            sources.Arrays(path=tmp_path / name).load()


PILLOW = [(PIL.Image.fromarray(x), y) for x, y in zip(NHWC, Y, strict=True)]


@pytest.mark.parametrize(
    "dataset",
    [
        PILLOW,
        [(v1.ToTensor()(image), int(label)) for image, label in PILLOW],
        [{"img": image, "label": label} for image, label in PILLOW],
        list(zip(NHWC, Y, strict=True)),
        TensorDataset(torch.from_numpy(X), torch.from_numpy(Y)),
    ],
)
def test_map_style_data_sets(dataset):
    np.testing.assert_equal(loaded(sources.Datasets(dataset)), (X, Y))


@pytest.mark.parametrize("item", [lambda x: x, lambda x: (x,), lambda x: {"image": x}])
def test_a_data_set_of_images_alone_has_no_labels(item):
    dataset = [item(image) for image, _ in PILLOW]
    np.testing.assert_equal(loaded(sources.Datasets(dataset)), (X, [-1] * 12))


def test_grey_pillow_images_keep_one_channel_and_size_evens_them():
    dataset = [(PIL.Image.new("L", (9 + n, 20), n), n % 2) for n in range(4)]
    assert loaded(sources.Datasets(dataset, size=(2, 3)))[0].tolist() == [
        [[[n] * 3] * 2] for n in range(4)
    ]
    with pytest.raises(ValueError, match=r"Image 1 .* `size`"):
        sources.Datasets(dataset).load()


def test_a_data_set_that_augments_is_not_frozen():
    class Flipping(list):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return v1.RandomHorizontalFlip()(image), label

    with pytest.raises(ValueError, match="to `augment`"):
        sources.Datasets(Flipping(PILLOW)).load()
