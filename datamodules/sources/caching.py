"""Keeping what was slow to read in the cache, under a key that notices every change."""

import functools
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import PIL
import torch
import xxhash

from ..storage.cache import Cache, Tensors
from .base import Data, Split
from .decoding import Encoded


@functools.cache
def _reader_version() -> str:
    """Changes with this package's code, so that no entry outlives the way it was decoded."""
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{xxhash.xxh3_128_hexdigest(code)} {PIL.__version__}"


def stamps(files: Iterable[Encoded]) -> str:
    """A hash of each file's path, size and times, or of its contents if those are given."""
    hasher = xxhash.xxh3_128()
    for file in files:
        if isinstance(file, str | Path):
            # The change time moves even when a tool that replaces a file keeps its other time.
            s = os.stat(file)  # noqa: PTH116  (making a Path would double the time)
            hasher.update(f"{file!a} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}".encode())
        else:
            hasher.update(xxhash.xxh3_128_digest(file))
    return hasher.hexdigest()


def cached(cache: Cache, kind: str, key: str, read: Callable[[], Data]) -> Data:
    """What `read` returns, which is called only if the cache has nothing for `key`."""

    def as_tensors() -> Tensors:
        data = read()
        notes = json.dumps(vars(data) | {"splits": list(data.splits)})
        tensors = {"notes": torch.frombuffer(bytearray(notes, "ascii"), dtype=torch.uint8)}
        for name, split in data.splits.items():
            tensors[f"x_{name}"] = split.images.contiguous()
            tensors[f"y_{name}"] = split.labels.contiguous()
        return tensors

    tensors = cache.get(kind, f"{_reader_version()} {key}", as_tensors)
    fields = json.loads(tensors["notes"].numpy().tobytes())
    fields["splits"] = {n: Split(tensors[f"x_{n}"], tensors[f"y_{n}"]) for n in fields["splits"]}
    fields["pixel_range"] = tuple(fields["pixel_range"])
    return Data(**fields)
