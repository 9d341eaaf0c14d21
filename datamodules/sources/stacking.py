"""Many images, decoded on all cores into one array of pixels."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tqdm.auto import tqdm

from ..storage.cache import Cache
from .base import Data, Split
from .caching import cached, stamps
from .decoding import Decoder, Encoded, Size
from .depth import Depth, Range, Values, to_pixels
from .layouts import allocate

NameOf = Callable[[int], str]


class Stack:
    """Images of one size, which may differ in their type, and in being grey or RGB."""

    def __init__(self, count: int, name_of: NameOf) -> None:
        self.count, self.name_of = count, name_of
        # For each type and shape: an array with room for all images, and the rows that are filled.
        self._groups: dict[tuple[np.dtype, tuple[int, ...]], tuple[np.ndarray, list[int]]] = {}
        self._lock = threading.Lock()

    def put(self, index: int, image: np.ndarray) -> None:
        """Store an image (C, H, W). Image 0 must come first."""
        kind = image.dtype, image.shape
        with self._lock:
            if kind not in self._groups:
                self._check_shape(index, image.shape)
                self._groups[kind] = allocate((self.count, *image.shape), image.dtype), []
        images, rows = self._groups[kind]
        images[index] = image
        rows.append(index)

    def _check_shape(self, index: int, shape: tuple[int, ...]) -> None:
        first = next((first for _, first in self._groups), shape)
        if shape[1:] != first[1:]:
            remedy = "`size` to bring all images to one size"
        elif shape[0] != first[0] and {shape[0], first[0]} != {1, 3}:
            remedy = "images with the same bands"
        else:
            return
        raise ValueError(
            f"{self.name_of(index)} has shape {shape}, unlike the first ({self.name_of(0)}), "
            f"which has {first}: pass {remedy}."
        )

    def parts(self) -> list[Values]:
        """The images of each type and shape."""

        def part(images: np.ndarray, rows: list[int]) -> Values:
            rows.sort()
            filled = images if len(rows) == self.count else images[rows]
            return Values(filled, "decoded", lambda index: self.name_of(rows[index]))

        return [part(*group) for group in self._groups.values()]

    def joined(self, pixels: list[np.ndarray]) -> np.ndarray:
        """(N, C, H, W), from each of the `parts` as pixels."""
        if len(pixels) == 1:
            return pixels[0]
        dtype = np.result_type(*pixels)
        images = allocate((self.count, *max(part.shape[1:] for part in pixels)), dtype)
        for part, (_, rows) in zip(pixels, self._groups.values(), strict=True):
            images[rows] = part if part.dtype == dtype else part / np.float32(255)
        return images

    def as_data(self, counts: dict[str, int], pixel_range: Range | None) -> Data:
        """Unlabelled splits, which follow each other in the stack."""
        pixels, depth = to_pixels(self.parts(), pixel_range)
        images = self.joined(pixels)
        parts = torch.from_numpy(images).split(list(counts.values()))
        splits = (Split(part, on_disk=isinstance(images, np.memmap)) for part in parts)
        return Data(dict(zip(counts, splits, strict=True)), **depth._asdict())


def decode(images: Sequence[Any], decoder: Decoder, name_of: NameOf) -> Stack:
    """Decode files' paths, their contents, or Pillow images."""
    stack = Stack(len(images), name_of)

    def decode_rows(rows: range) -> int:
        for index in rows:
            try:
                image = decoder(images[index])
            except Exception as error:  # each decoder has its own kinds
                raise ValueError(f"Can't read {name_of(index)}: {error}") from error
            stack.put(index, image)
        return len(rows)

    decode_rows(range(1))
    # Small files are mostly Python's work, at which threads only get in each other's way.
    usual_bytes = np.mean([_bytes_in(image) for image in images[:: 1 + len(images) // 16]])
    threads = torch.get_num_threads() if usual_bytes > 4096 else 1
    rest, per_task = range(1, len(images)), min(1 + len(images) // (8 * threads), 64)
    tasks = (rest[start : start + per_task] for start in range(0, len(rest), per_task))
    bar = tqdm(desc="Decoding", total=len(images), initial=1, leave=False, disable=None, delay=0.5)
    with bar, ThreadPoolExecutor(threads) as pool:
        for done in pool.map(decode_rows, tasks):
            bar.update(done)
    return stack


def _bytes_in(image: Any) -> int:
    if isinstance(image, str | Path):
        return Path(image).stat().st_size if Path(image).exists() else 0
    return len(image) if isinstance(image, bytes | memoryview) else 0


def decode_splits(
    splits: Mapping[str, Sequence[Encoded | Image.Image]],
    channels: int | None,
    size: Size | None,
    pixel_range: Range | None,
    cache: Cache | None,
) -> Data:
    """Each split's images without labels, from the cache unless a file has changed."""
    images = [image for files in splits.values() for image in files]
    counts = {split: len(files) for split, files in splits.items()}

    def name_of(index: int) -> str:
        image = images[index]
        return os.fspath(image) if isinstance(image, str | Path) else name_in(counts, index)

    def read() -> Data:
        decoder = Decoder(channels, size, pixel_range[1] if pixel_range else None)
        return decode(images, decoder, name_of).as_data(counts, pixel_range)

    encoded = [image for image in images if not isinstance(image, Image.Image)]
    if cache is None or len(encoded) < len(images):  # Pillow images have nothing to know them by
        return read()
    key = f"{counts} {channels} {size} {pixel_range} {stamps(encoded)}"
    return cached(cache, "images", key, read)


def name_in(counts: dict[str, int], index: int) -> str:
    """An image's name, from its place among splits that follow each other."""
    for split, count in counts.items():
        if index < count:
            return f"Image {index} of the {split} split"
        index -= count
    raise IndexError(index)


def read_images(
    paths: Sequence[str | Path],
    shape: Sequence[int],
    pixel_range: Sequence[float] = (0, 255),
    pixel_type: str = "uint8",
) -> torch.Tensor:
    """Read image files for a model that was trained on a source's images.

    Args:
        paths: The files. No image's pixels depend on the others.
        shape: (C, H, W) of the source's images, to which the files are brought as in `Folder`.
        pixel_range, pixel_type: Those of the source's `Data`.

    Returns:
        (N, C, H, W): uint8, or float32 in 0–1 where 8 bits would lose detail.
    """
    depth = Depth((pixel_range[0], pixel_range[1]), pixel_type)
    white = None if depth == Depth() else pixel_range[1]
    decoder = Decoder(shape[0], (shape[1], shape[2]), white)
    stack = decode(paths, decoder, lambda index: os.fspath(paths[index]))
    pixels = [part.as_pixels(depth.range_for(part.images.dtype)) for part in stack.parts()]
    return torch.from_numpy(stack.joined(pixels))
