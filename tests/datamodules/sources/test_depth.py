"""One rule for pixel depth, and the files that Pillow alone would cut to 8 bits."""

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from whitelight.datamodules import sources
from whitelight.datamodules.sources.decoding import Decoder

NOISE = np.random.default_rng(0).random((4, 13, 6, 8))  # 4 images of 13 bands


def levels(bits, bands):
    return (NOISE[:, :bands] * 2**bits).astype(np.uint8 if bits == 0 else np.uint16)


def unit(images):
    images = np.asarray(images)
    return images / 255 if images.dtype == np.uint8 else images


def png(path, image):
    path.with_suffix(".png").write_bytes(imagecodecs.png_encode(image.transpose(1, 2, 0).copy()))


def tiff(path, image, **options):
    options = {"photometric": "minisblack", "planarconfig": "separate"} | options
    tifffile.imwrite(path.with_suffix(".tif"), image, **options)


def write(root, images, save=tiff):
    (root / "a").mkdir(exist_ok=True)
    for number, image in enumerate(images):
        save(root / f"a/{number}", image)
    return sources.list_images(root)


def train_images(source):
    return unit(source.load().splits["train"].images)


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(
    ("bits", "stated", "white"),
    [(8, None, 255), (12, None, 65535), (16, None, 65535), (12, (0, 4095), 4095)],
)
def test_every_source_and_later_files_follow_one_rule(bits, stated, white, bands, tmp_path):
    values = levels(bits, bands)
    paths = write(tmp_path, values, png)
    for source in (
        sources.Folder(tmp_path, channels=bands, pixel_range=stated),
        sources.Arrays(values, pixel_range=stated),
        sources.Datasets(list(values), pixel_range=stated),
        sources.Table(pd.DataFrame({"file": paths}), pixel_range=stated),
        sources.Table(pd.DataFrame({"image": list(values)}), pixel_range=stated),
    ):
        data = source.load()
        assert (data.pixel_range, data.pixel_type) == ((0, white), "uint16")
        np.testing.assert_allclose(train_images(source), values / white, atol=1e-7)
    later = sources.read_images(paths, values.shape[1:], data.pixel_range, data.pixel_type)
    np.testing.assert_allclose(unit(later), values / white, atol=1e-7)


@pytest.mark.parametrize(
    ("trained", "file_type", "white"),
    [
        (((0, 255), "uint8"), "uint16", 65535),
        (((0, 100), "uint8"), "uint8", 100),
        (((0, 100), "uint8"), "uint16", 65535),
        (((0, 4095), "uint16"), "uint8", 255),
        (((0, 4095), "float32"), "uint16", 4095),
        (((-1, 1), "float32"), "uint8", 255),
        (((0, 1), "float32"), "uint16", 65535),
        (((0, 65535), "uint16"), "float32", 1),
    ],
)
def test_a_later_file_of_another_type(trained, file_type, white, tmp_path):
    paths = write(
        tmp_path, np.ones((1, 1, 2, 2), file_type), lambda p, x: tiff(p, x[0], planarconfig=None)
    )
    np.testing.assert_allclose(
        unit(sources.read_images(paths, (1, 2, 2), *trained)), 1 / white, 1e-6
    )


def test_eight_bit_files_beside_deep_ones_keep_their_own_range(tmp_path):
    deep, ordinary = levels(12, 3), levels(8, 1).astype(np.uint8)
    write(tmp_path, [deep[0], ordinary[1], deep[2]], png)
    expected = [deep[0] / 4095, ordinary[1].repeat(3, 0) / 255, deep[2] / 4095]
    found = train_images(sources.Folder(tmp_path, pixel_range=(0, 4095)))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    "save",
    [
        tiff,
        lambda path, x: tiff(path, x, compression="lzw", byteorder=">"),
        lambda path, x: tiff(path, x.transpose(1, 2, 0), planarconfig="contig"),
        lambda path, x: tiff(path, x, planarconfig=None),  # a page for each band
    ],
)
@pytest.mark.parametrize("bands", [2, 4, 13])
def test_a_tiff_has_any_number_of_bands(bands, save, tmp_path):
    write(tmp_path, values := levels(12, bands), save)
    source = sources.Folder(tmp_path, channels=bands, pixel_range=(0, 4095))
    np.testing.assert_allclose(train_images(source), values / 4095, atol=1e-7)
    with pytest.raises(ValueError, match=rf"0\.tif.*pass channels={bands}"):
        sources.Folder(tmp_path).load()


def test_bands_that_tifffile_saved_without_being_told(tmp_path):
    values = levels(16, 13)
    write(tmp_path, values, lambda p, x: tiff(p, x.transpose(1, 2, 0), planarconfig=None))
    found = train_images(sources.Folder(tmp_path, channels=13))
    np.testing.assert_allclose(found, values / 65535, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha", "png"])
def test_alpha_is_laid_on_white(kind, dtype, tmp_path):
    white = np.iinfo(dtype).max
    colours, alpha = NOISE[:, :3], NOISE[:, 3:4]
    stored = np.concatenate([colours * alpha if kind == "assocalpha" else colours, alpha], 1)
    save = png if kind == "png" else lambda p, x: tiff(p, x, photometric="rgb", extrasamples=[kind])
    write(tmp_path, np.rint(stored * white).astype(dtype), save)
    found = train_images(sources.Folder(tmp_path))
    np.testing.assert_allclose(found, colours * alpha + 1 - alpha, atol=1.5 / white)


@given(
    orientation=st.integers(1, 8),
    size=st.none() | st.tuples(st.integers(1, 12), st.integers(1, 12)),
    channels=st.sampled_from([1, 3]),
)
def test_deep_images_are_placed_as_pillow_places_ordinary_ones(
    orientation, size, channels, tmp_path_factory
):
    ordinary, path = levels(8, 3)[0].astype(np.uint8), tmp_path_factory.getbasetemp() / "deep.tif"
    tiff(path, ordinary * np.uint16(257), extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(ordinary.transpose(1, 2, 0)).convert("L" if channels == 1 else "RGB")
    image.getexif()[274] = orientation
    image = ImageOps.exif_transpose(image)
    image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR) if size else image
    expected = np.atleast_3d(image).transpose(2, 0, 1)
    np.testing.assert_allclose(Decoder(channels, size)(path) / 257, expected, atol=1.5)


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "holds NaN"), (2, "doesn't fit.*pixel_range")]
)
def test_the_file_with_a_bad_value_is_named(value, cause, tmp_path):
    values = NOISE[:, :3].astype(np.float32)
    values[2, 1, 1, 1] = value
    write(tmp_path, values)
    with pytest.raises(ValueError, match=rf"2\.tif .*{cause}"):
        sources.Folder(tmp_path).load()
