"""IDX, the format of MNIST's four files."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np

NAMES = (
    *("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    *("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
)
UNSIGNED_BYTES = b"\0\0\x08"  # then the number of axes, their lengths, and the values


def find_files(folder: Path) -> list[Path] | None:
    """The paths of the `NAMES`, if the folder has all four."""
    paths = []
    for name in NAMES:
        spellings = (name, name.replace("-idx", ".idx"), f"{name}.gz")
        found = [folder / spelling for spelling in spellings if (folder / spelling).is_file()]
        if not found:
            return None
        paths.append(found[0].resolve())
    return paths


def read_array(path: Path) -> np.ndarray:
    try:
        content = path.read_bytes()
        if content[:2] == b"\x1f\x8b":
            content = gzip.decompress(content)
        if content[:3] != UNSIGNED_BYTES:
            raise ValueError("it is no IDX file of bytes")
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, struct.error, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}.") from error
