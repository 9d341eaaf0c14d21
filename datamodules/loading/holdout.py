"""Until the sources have switched to `ops.stratify`."""

from ..ops.stratify import stratified_split

__all__ = ["stratified_split"]
