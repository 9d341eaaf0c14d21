"""One image, from a file, its bytes or Pillow, to an array that keeps its depth."""

import io
import logging
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .depth import is_deep, usual_range

MAX_PIXELS = 80_000_000
UPRIGHT = 1  # EXIF's orientation of an image that needs no turning
LUMA = np.array([19595, 38470, 7471]) / 65536  # ITU-R 601, as Pillow rounds it

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_EXIF_MARKS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What stands in such a file after its first four bytes, and the remedy.
PLUG_INS = {
    (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc"): (
        "HEIC needs the Pillow plug-in pillow-heif: install it and call "
        "pillow_heif.register_heif_opener()"
    ),
    (b"JXL ",): "JPEG XL needs the plug-in pillow-jxl-plugin: install it and import pillow_jxl",
}

# libpng remarks on every interlaced file and on many colour profiles, though they decode right.
logging.getLogger("imagecodecs").addFilter(lambda r: not r.getMessage().startswith("PNG warning"))

Size = tuple[int, int]
Encoded = str | Path | bytes | memoryview  # an image file's path, or its contents


def as_size(size: int | Sequence[int] | None) -> Size | None:
    """(height, width) from one number or two."""
    sides = tuple(size) if isinstance(size, list | tuple) else (size, size)
    if size is not None and not (len(sides) == 2 and all(type(n) is int and n > 0 for n in sides)):
        raise ValueError(f"size must be a positive integer or (height, width), got {size!r}.")
    return None if size is None else sides


@dataclass
class Bands:
    """An image that Pillow would cut to 8 bits, or can't hold."""

    values: np.ndarray  # (C, H, W)
    has_alpha: bool = False  # as its last band
    premultiplied: bool = False
    orientation: int = UPRIGHT


@dataclass(frozen=True)
class Decoder:
    """Makes images upright, lays them on white, and brings them to `channels` and `size`."""

    channels: int | None  # None keeps each image's own
    size: Size | None  # images are scaled to cover it, and cut at the centre
    white: float | None = None  # of deep images, where it isn't their type's

    def __call__(self, image: Encoded | Image.Image) -> np.ndarray:
        """(C, H, W), in the type that the image has."""
        opened = image if isinstance(image, Image.Image) else _open(image, self.channels)
        return self._from_bands(opened) if isinstance(opened, Bands) else self._from_pillow(opened)

    def _from_pillow(self, image: Image.Image) -> np.ndarray:
        image.load()  # only then are its mode and size final
        orientation = _orientation(image)
        if image.mode == "F" or image.mode.startswith("I"):
            values = np.asarray(image)
            # Mode I is how Pillow holds 16-bit PGM files, too.
            if image.mode != "F" and 0 <= values.min() <= values.max() <= 65535:
                values = values.astype(np.uint16)
            return self._from_bands(Bands(values[None], orientation=orientation))
        return self._from_eight_bits(image, orientation)

    def _from_eight_bits(self, image: Image.Image, orientation: int) -> np.ndarray:
        if self.channels not in (None, 1, 3):
            values = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
            return self._from_bands(Bands(values, orientation=orientation))
        channels = self.channels or (1 if image.mode in ("1", "L", "LA") else 3)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        if image.mode != (mode := "L" if channels == 1 else "RGB"):
            image = image.convert(mode)
        image = self._upright_and_sized(image, orientation)
        values = np.frombuffer(image.tobytes(), np.uint8)  # quicker than np.asarray
        return values.reshape(image.height, image.width, channels).transpose(2, 0, 1)

    def _from_bands(self, bands: Bands) -> np.ndarray:
        values, dtype = bands.values, bands.values.dtype
        colours = len(values) - bands.has_alpha
        channels = self.channels or colours
        ordinary = {colours, channels} <= {1, 3}  # grey or RGB, which convert to each other
        if not ordinary and channels not in (colours, len(values)):
            raise ValueError(f"it has {colours} bands, not {channels}: pass channels={colours}")
        on_white = bands.has_alpha and channels != len(values)
        placed = bands.orientation == UPRIGHT and self.size in (None, values.shape[1:])
        if placed and channels == len(values):
            return values

        if ordinary and dtype == np.uint8 and not bands.premultiplied:  # Pillow is quicker
            image = Image.fromarray(values[0] if len(values) == 1 else values.transpose(1, 2, 0))
            return self._from_eight_bits(image, bands.orientation)
        if on_white:
            values = self._on_white(bands)
        if (len(values), channels) == (3, 1):
            values = np.tensordot(LUMA, values, 1)[None]
        if not placed:
            planes = (Image.fromarray(plane.astype(np.float32)) for plane in values)
            values = np.array([self._upright_and_sized(p, bands.orientation) for p in planes])
        if dtype.kind != "f" and values.dtype != dtype:
            values = np.rint(values)
        return np.broadcast_to(values.astype(dtype), (channels, *values.shape[1:]))

    def _on_white(self, bands: Bands) -> np.ndarray:
        opaque = usual_range(bands.values.dtype)[1]
        white = self.white if self.white is not None and is_deep(bands.values.dtype) else opaque
        colours, alpha = bands.values[:-1], bands.values[-1] / opaque
        laid: np.ndarray = colours * (1 if bands.premultiplied else alpha) + white * (1 - alpha)
        return laid

    def _upright_and_sized(self, image: Image.Image, orientation: int) -> Image.Image:
        if orientation != UPRIGHT:
            image = image.copy()  # it may be the caller's
            image.getexif()[ExifTags.Base.Orientation] = orientation
            ImageOps.exif_transpose(image, in_place=True)
        if self.size and image.size != self.size[::-1]:
            return ImageOps.fit(image, self.size[::-1], Image.Resampling.BILINEAR)
        return image


def _orientation(image: Image.Image) -> int:
    orientation: int = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return orientation


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"{height}×{width} is past the limit of {MAX_PIXELS:,} pixels")


def _open(encoded: Encoded, channels: int | None) -> Image.Image | Bands:
    if isinstance(encoded, str | Path):
        with open(encoded, "rb", buffering=0) as file:  # noqa: PTH123  (a Path costs 5 µs)
            encoded = file.read()
    content = bytes(encoded)
    if content.startswith(PNG_SIGNATURE):
        return _open_png(content)
    if content.startswith(TIFF_SIGNATURES) and (bands := _open_tiff(content, channels)):
        return bands
    try:
        image = Image.open(io.BytesIO(content))
    except UnidentifiedImageError as error:
        for marks, remedy in PLUG_INS.items():
            if content.startswith(marks, 4):
                raise ValueError(f"{remedy}, or convert the files to JPEG.") from error
        raise ValueError("Pillow can't identify its format") from error
    _check_size(image.height, image.width)
    return image


def _open_png(content: bytes) -> Bands:
    """Through libpng, since Pillow keeps only the high byte of 16-bit colour."""
    import imagecodecs  # noqa: PLC0415

    width, height = struct.unpack_from(">II", content, 16)
    _check_size(height, width)
    try:
        values = np.atleast_3d(imagecodecs.png_decode(content)).transpose(2, 0, 1)
    except imagecodecs.PngError as error:
        raise ValueError(f"it is truncated or damaged ({error})") from error
    bands = Bands(values, has_alpha=len(values) in (2, 4))
    if any(mark in content for mark in PNG_EXIF_MARKS):  # asking Pillow may decode it again
        bands.orientation = _orientation(Image.open(io.BytesIO(content)))
    return bands


def _open_tiff(content: bytes, channels: int | None) -> Bands | None:
    """The bands as they are stored, or None if they aren't intensities (a palette, CMYK)."""
    import tifffile  # noqa: PLC0415

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        intensities = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if page.photometric not in intensities or page.bitspersample < 8:
            return None
        _check_size(page.imagelength, page.imagewidth)
        if page.samplesperpixel > 1:
            values = np.moveaxis(page.asarray(), page.axes.index("S"), 0)
        else:
            series = file.series[0]
            values = series.asarray().reshape(-1, *page.shape)  # a page for each band
            # tifffile saves an array (H, W, C) as H pages, unless it is told about the bands.
            if series.axes == "QYX" and values.shape[2] == channels != len(values):
                values = values.transpose(2, 0, 1)
        last = page.extrasamples[-1] if page.extrasamples else None
        return Bands(
            values,
            has_alpha=last in (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA),
            premultiplied=last == tifffile.EXTRASAMPLE.ASSOCALPHA,
            orientation=page.tags.valueof("Orientation", UPRIGHT),
        )
