"""From image files and Pillow images to 8-bit arrays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from tqdm.auto import tqdm

from .pixels import allocate

MAX_PIXELS = 80_000_000
Size = tuple[int, int]


def as_size(size: int | Sequence[int] | None) -> Size | None:
    """(height, width) from one number or two."""
    sides = tuple(size) if isinstance(size, list | tuple) else (size, size)
    if size is not None and not (len(sides) == 2 and all(type(n) is int and n > 0 for n in sides)):
        raise ValueError(f"size must be a positive integer or (height, width), got {size!r}.")
    return None if size is None else sides


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep images, not scale them."""
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values range from {values.min()} to {values.max()}, not 0 to {white}"
        )
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def to_array(image: Image.Image, channels: int, size: Size | None) -> np.ndarray:
    """(C, H, W), upright and on white. For `size` it is scaled to cover it, and cut centrally."""
    image.load()  # only then are its mode and size final
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # else this would only copy it
        image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = image.convert(mode)
    if size and image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
    values = np.frombuffer(image.tobytes(), np.uint8)  # quicker than np.asarray
    return values.reshape(image.height, image.width, channels).transpose(2, 0, 1)


def read_image(path: str | Path, channels: int, size: Size | None) -> np.ndarray:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.size} is past the limit of {MAX_PIXELS:,} pixels")
            return to_array(image, channels, size)
    except Exception as error:  # each of Pillow's decoders has its own kinds
        raise ValueError(f"Can't read the image {path}: {error}") from error


def read_images(paths: Sequence[str | Path], channels: int, size: Size | None) -> np.ndarray:
    """(N, C, H, W)."""
    first = read_image(paths[0], channels, size)
    shape, images = first.shape, allocate((len(paths), *first.shape), np.uint8)
    images[0] = first

    # Small files are mostly Python's work, at which threads only get in each other's way.
    usual_bytes = np.mean([Path(path).stat().st_size for path in paths[:: 1 + len(paths) // 16]])
    threads = torch.get_num_threads() if usual_bytes > 4096 else 1
    per_task = min(1 + len(paths) // (8 * threads), 64)

    def decode(start: int) -> int:
        for index, path in enumerate(paths[start : start + per_task], start):
            image = read_image(path, channels, size)
            if image.shape != shape:
                raise ValueError(
                    f"{path} is {image.shape[1:]} but {paths[0]} is {shape[1:]}: "
                    "pass `size` to bring all images to one size."
                )
            images[index] = image
        return index + 1 - start

    bar = tqdm(desc="Decoding", total=len(paths), initial=1, leave=False, disable=None, delay=0.5)
    with bar, ThreadPoolExecutor(threads) as pool:
        for done in pool.map(decode, range(1, len(paths), per_task)):
            bar.update(done)
    return images
