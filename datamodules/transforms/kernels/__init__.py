"""The batched kernels. Importing a module registers those in it."""

from . import color, containers, crops, erasing, resizing, values, warps

__all__ = ["color", "containers", "crops", "erasing", "resizing", "values", "warps"]
