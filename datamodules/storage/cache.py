"""The cache of fitted statistics and decoded folders, as safetensors files."""

import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import xxhash
from filelock import FileLock
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .atomic import written_whole
from .fingerprints import digest

FORMAT_VERSION = 2
OUR_NAMES = re.compile(r"whitelight-[a-z]+-[0-9a-f]{32}\.(lock|safetensors(\.\w+\.partial)?)")

log = logging.getLogger("whitelight")

Tensors = dict[str, Tensor]


class Cache:
    """A folder of entries. Whatever goes wrong with one costs time, never the result."""

    def __init__(self, folder: str | Path | None = None) -> None:
        default = os.environ.get("WHITELIGHT_CACHE") or user_cache_path("whitelight")
        self.folder = Path(folder or default).expanduser()

    def get(self, kind: str, key: str, compute: Callable[[], Tensors]) -> Tensors:
        """Load the entry for `key`, or compute and store it. Of many processes, one computes."""
        name = xxhash.xxh3_128_hexdigest(f"{FORMAT_VERSION} {key}".encode())
        path = self.folder / f"whitelight-{kind}-{name}.safetensors"
        if tensors := _read(path):
            return tensors
        with ExitStack() as held:
            with suppress(OSError):  # a read-only folder, which the write below reports
                held.enter_context(FileLock(path.with_suffix(".lock")))
            if tensors := _read(path):
                return tensors
            tensors = compute()
            try:
                with written_whole(path) as partial:
                    metadata = {"format": str(FORMAT_VERSION), "checksum": _checksum(path, tensors)}
                    save_file(tensors, partial, metadata)
            except (OSError, SafetensorError) as error:
                log.warning("Can't write to the cache in %s: %s", self.folder, error)
            return tensors

    def entries(self) -> list[Path]:
        return [path for path in self._ours() if path.suffix == ".safetensors"]

    def clear(self) -> None:
        """Delete the entries, their locks and what killed writers left, and nothing else."""
        for path in self._ours():
            if path.suffix == ".partial":
                shutil.rmtree(path)
            else:
                path.unlink()

    def _ours(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*") if OUR_NAMES.fullmatch(path.name))


def _checksum(path: Path, tensors: Tensors) -> str:
    names = sorted(tensors)
    return f"{path.stem} {' '.join(names)} {digest(*(tensors[name] for name in names))}"


def _read(path: Path) -> Tensors | None:
    """The entry, or None if it is missing, cut short, altered or another key's."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            checksum = (file.metadata() or {}).get("checksum")
    except (OSError, SafetensorError):
        return None
    return tensors if checksum == _checksum(path, tensors) else None
