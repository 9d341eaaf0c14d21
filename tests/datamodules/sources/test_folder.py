import itertools
import os
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from helpers import pictures
from PIL import Image

from whitelight.datamodules import sources
from whitelight.datamodules.sources import caching, stacking

COLOR = pictures(1, (3, 6, 8))[0].permute(1, 2, 0).numpy()
GREY = COLOR[..., :1].repeat(3, 2)


def put(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(COLOR)).save(path, **options)


def with_a_palette():
    """A colour for each pixel. Pillow's `quantize` may merge colours that are close."""
    image = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    image.putpalette(COLOR.tobytes())
    return image


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    return Image.fromarray(np.rot90(COLOR)), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        *((name, Image.fromarray(COLOR), {}, COLOR) for name in ("a.PNG", "ü b.bmp", "deep/a.tif")),
        ("a.webp", Image.fromarray(COLOR), {"lossless": True}, COLOR),
        ("a.png", Image.fromarray(COLOR).convert("RGBA"), {}, COLOR),
        ("a.png", Image.new("RGBA", (8, 6), (9, 9, 9, 0)), {}, np.full_like(COLOR, 255)),
        ("a.gif", with_a_palette(), {}, COLOR),
        ("a.tiff", Image.fromarray(COLOR).convert("CMYK"), {}, COLOR),
        ("a.png", Image.fromarray(GREY[..., 0]), {}, GREY),
        ("a.png", Image.fromarray(GREY[..., 0]).convert("LA"), {}, GREY),
        *(
            (f"a.{kind}", Image.fromarray(GREY[..., 0].astype("u2") * 257), {}, GREY)
            for kind in ("png", "tif", "pgm")
        ),
        ("a.tif", Image.fromarray(GREY[..., 0] / np.float32(255)), {}, GREY),
        ("a.png", *rotated(), COLOR),
    ],
)
def test_every_kind_of_file_gives_the_same_pixels(name, image, options, expected, tmp_path):
    put(tmp_path / "cat" / name, image, **options)
    put(tmp_path / "dog/clean.png")
    images = sources.Folder(tmp_path).load().splits["train"].images
    np.testing.assert_array_equal(images[0].permute(1, 2, 0), expected)


def test_a_tree_as_people_keep_it(tmp_path):
    for path in (
        *("Train/bee/1.jpg", "Train/café/1.png", "Train/café/2.JPEG", "Train/wasp/1.png"),
        *(f"valid/{unicodedata.normalize('NFD', 'café')}/1.png", "test/wasp/1.png"),
        *("Train/.ipynb_checkpoints/1.png", "__MACOSX/Train/1.png"),
    ):
        put(tmp_path / path, Image.new("RGB", (len(path), 30), "red"))
    for junk in ("Train/bee/._1.jpg", "Train/bee/Thumbs.db", "Train/.DS_Store", "README.txt"):
        (tmp_path / junk).write_text("junk")
    data = sources.Folder(tmp_path, size=(4, 5)).load()
    assert data.classes == ["bee", "café", "wasp"]
    labels = {name: split.labels.tolist() for name, split in data.splits.items()}
    assert labels == {"train": [0, 1, 1, 2], "val": [1], "test": [2]}
    assert data.splits["train"].images.shape == (4, 3, 4, 5)
    with pytest.raises(ValueError, match="pass `size`"):
        sources.Folder(tmp_path).load()


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}ing_set/{name}",
        "seg_{split}/seg_{split}/{name}",
        "{Split}Data/{name}",
        "{split}set/{name}",
        "{split}2017/{name}",
        "photos/{split}/{name}",
        "{name}/{split}",
        "{name}/{split}ing_set",
        "birds-{split}/{name}",
    ],
)
def test_splits_as_people_name_and_nest_them(pattern, tmp_path):
    for split, name in [("train", "cat"), ("train", "dog"), ("test", "dog")]:
        inner = pattern.format(split=split, Split=split.title(), name=name)
        put(tmp_path / "photos" / inner / "1.png")
    data = sources.Folder(tmp_path / "photos").load()
    labels = {name: split.labels.tolist() for name, split in data.splits.items()}
    assert (data.classes, labels) == (["cat", "dog"], {"train": [0, 1], "test": [1]})


@pytest.mark.parametrize(
    ("classes", "within"),
    [
        (["bullet_train", "test_tube"], ["day", "night"]),
        (["cat", "latest", "test_tube", "train_station", "valley"], ["images"]),
        (["car", "train"], ["", "@eaDir"]),
        (["test1", "test2"], [""]),
        (["invalid", "valid"], [""]),
        (["land", "sea"], ["train", "bus"]),
    ],
)
def test_a_splits_word_alone_makes_no_split(classes, within, tmp_path):
    for name, inner in itertools.product(classes, within):
        put(tmp_path / name / inner / "1.png")
    data = sources.Folder(tmp_path).load()
    assert (data.classes, list(data.splits)) == (classes, ["train"])


@pytest.mark.parametrize(
    ("trained", "tested"),
    [("cat", "Cats"), ("bus", "buses"), ("sea lion", "sea-lion"), ("07", "7"), ("horse", "horses")],
)
def test_a_class_spelled_two_ways_is_refused(trained, tested, tmp_path):
    for path in (f"train/{trained}", "train/dog", f"test/{tested}", "test/dog"):
        put(tmp_path / path / "1.png")
    with pytest.raises(ValueError, match=f"'{tested}' of the test split is called '{trained}'"):
        sources.Folder(tmp_path).load()


def test_a_class_may_be_missing_from_training(tmp_path):
    for path in (
        "train/1",
        "train/10",
        "train/1.5",
        "train/can",
        "test/-1",
        "test/1.05",
        "test/cane",
    ):
        put(tmp_path / path / "1.png")
    assert sources.Folder(tmp_path).load().classes == [
        "-1",
        "1",
        "1.05",
        "1.5",
        "10",
        "can",
        "cane",
    ]


def test_a_class_may_be_called_train(tmp_path):
    for name in ("bus", "test", "train"):
        put(tmp_path / name / "1.png")
    assert sources.Folder(tmp_path).load().classes == ["bus", "train"]
    all_classes = sources.Folder(tmp_path, splits={"train": "."})
    assert all_classes.load().classes == ["bus", "test", "train"]


def labels_in(source):
    data = source.load()
    return data.classes, {name: split.labels.tolist() for name, split in data.splits.items()}


@pytest.mark.parametrize(
    ("folders", "classes", "labels"),
    [
        *(
            (["train/a", "train/b", test], ["a", "b"], {"train": [0, 1], "test": [-1]})
            for test in ("test", "test1", "test/test", "test/images", "test/unknown", "Test_Set")
        ),
        (["a", "b", "test", "val"], ["a", "b"], {"train": [0, 1], "test": [-1], "val": [-1]}),
        (["train/a", "train/b", "unlabeled"], ["a", "b"], {"train": [0, 1, -1]}),
        (
            ["train/a", "train/unknown", "test/unknown"],
            ["a", "unknown"],
            {"train": [0, 1], "test": [1]},
        ),
        (["train", "test"], [], {"train": [-1], "test": [-1]}),
        (["."], [], {"train": [-1]}),
    ],
)
def test_a_flat_folder_has_no_labels(folders, classes, labels, tmp_path):
    for name in folders:
        put(tmp_path / name / "1.png")
    assert labels_in(sources.Folder(tmp_path)) == (classes, labels)


def test_stated_splits(tmp_path):
    for name in ("fit/a", "fit/b", "more", "holdout/b", "ignored/c"):
        put(tmp_path / name / "1.png")
    source = sources.Folder(tmp_path, splits={"test": "holdout", "train": ["fit", "more"]})
    assert labels_in(source) == (["a", "b"], {"train": [0, 1, -1], "test": [1]})
    assert source.files()["test"] == [str(tmp_path / "holdout/b/1.png")]
    with pytest.raises(ValueError, match="absent is not a folder"):
        sources.Folder(tmp_path, splits={"train": "absent"}).load()
    with pytest.raises(ValueError, match="splits must give the path of train"):
        sources.Folder(tmp_path, splits={"fit": "train"})


def write_tiny_imagenet(root):
    root /= "tiny-imagenet-200"
    for path in ("train/n01/images/n01_0", "train/n02/images/n02_0", "test/images/test_0"):
        put(root / f"{path}.JPEG")
    for number in (0, 10, 2):
        put(root / f"val/images/val_{number}.JPEG")
    (root / "train/n01/n01_boxes.txt").write_text("n01_0.JPEG\t0\t0\t9\t9\n")
    lines = [
        f"val_{n}.JPEG\t{name}\t0\t0\t9\t9\n" for n, name in [(0, "n02"), (2, "n02"), (10, "n01")]
    ]
    (root / "val/val_annotations.txt").write_text("".join(lines))
    return root


def test_tiny_imagenet(tmp_path):
    root, classes = write_tiny_imagenet(tmp_path), ["n01", "n02"]
    as_folder = {"train": [0, 1], "val": [1, 0, 1], "test": [-1]}
    assert labels_in(sources.Folder(root)) == (classes, as_folder)
    as_in_papers = {"train": [0, 1], "test": [1, 0, 1]}
    assert labels_in(sources.TinyImageNet(tmp_path)) == (classes, as_in_papers)
    (root / "val/images/val_2.JPEG").unlink()
    with pytest.raises(ValueError, match=r"differ in val_2\.JPEG"):
        sources.Folder(root).load()
    with pytest.raises(ValueError, match="unpack tiny-imagenet-200"):
        sources.TinyImageNet(root / "train").load()


def test_the_second_load_decodes_nothing_but_notices_a_replaced_file(tmp_path, monkeypatch):
    for name in ("a/1.bmp", "b/1.bmp"):
        put(tmp_path / name)
    first = sources.Folder(tmp_path).load().splits["train"].images
    with monkeypatch.context() as patch:
        patch.delattr(stacking, "decode")
        assert sources.Folder(tmp_path).load().splits["train"].images.equal(first)
    before = (tmp_path / "a/1.bmp").stat()
    put(tmp_path / "a/1.bmp", Image.new("RGB", (8, 6)))
    os.utime(tmp_path / "a/1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not sources.Folder(tmp_path).load().splits["train"].images[0].any()


def test_the_cache_follows_the_settings_and_the_decoder(tmp_path, monkeypatch):
    put(tmp_path / "a/1.png", Image.fromarray(np.full((2, 2), 1000, np.uint16)))
    for white in (1000, 2000, 1000):
        data = sources.Folder(tmp_path, pixel_range=(0, white)).load()
        assert (data.pixel_range, data.pixel_type) == ((0, white), "uint16")
        assert data.splits["train"].images.unique().tolist() == [255 if white == 1000 else 0.5]
    monkeypatch.setattr(caching, "_reader_version", lambda: "another release")
    monkeypatch.delattr(stacking, "decode")
    with pytest.raises(NameError, match="decode"):
        sources.Folder(tmp_path, pixel_range=(0, 1000)).load()


def claiming(png, side):
    header = b"IHDR" + struct.pack(">2I", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda png: png[:80], "truncated"),
        (lambda png: b"", "identify"),
        (lambda png: claiming(png, 9000), "past the limit"),
        (lambda png: claiming(png, 100_000), "past the limit"),
        (lambda png: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "plug-in pillow-heif"),
    ],
)
def test_a_broken_image_is_named(damage, cause, tmp_path):
    for name in ("a/1.png", "b/2.png"):
        put(tmp_path / name)
    (tmp_path / "b/2.png").write_bytes(damage((tmp_path / "b/2.png").read_bytes()))
    with pytest.raises(ValueError, match=rf"2\.png.*{cause}"):
        sources.Folder(tmp_path).load()


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ([], "no folders with images"),
        (["1.png", "a/1.png"], "has no class"),
        (["train/a/1.png", "extra/a/1.png"], "one train folder"),
        (["seg_train/a/1.png", "seg_test/a/1.png", "seg_pred/1.png"], "splits="),
        (["a/train/1.png", "a/test/1.png", "b/test/1.png"], "one train folder"),
        (["a/train/1.png", "a/test/1.png", "b/1.png"], "in no split"),
        (["val/a/1.png", "test/a/1.png"], "one train folder"),
        (["train/a/1.png", "train/b/1.png", "test/a/1.png", "test/1.png"], "has no class"),
    ],
)
def test_an_unclear_tree_names_its_cause(paths, cause, tmp_path):
    for path in paths:
        put(tmp_path / path)
    with pytest.raises(ValueError, match=cause):
        sources.Folder(tmp_path).load()
