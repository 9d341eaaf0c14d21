"""List or clear the cache."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from tabulate import tabulate

from whitelight.datamodules.storage import Cache


def main(action: Literal["list", "clear"], cache_dir: Path | None) -> None:
    """
    Args:
        action: clear deletes the entries, and no other file
    """
    cache = Cache(cache_dir)
    entries = {path.name: path.stat() for path in cache.entries()}
    if action == "clear":
        cache.clear()
    elif entries:
        rows = [
            [name, stat.st_size / 1e6, f"{datetime.fromtimestamp(stat.st_mtime):%Y-%m-%d %H:%M}"]
            for name, stat in entries.items()
        ]
        print(tabulate(rows, ["entry", "MB", "written"], floatfmt=".1f"))
    size = sum(stat.st_size for stat in entries.values()) / 1e6
    verb = "Deleted " if action == "clear" else ""
    print(f"{verb}{len(entries)} entries, {size:.1f} MB, in {cache.folder}")
