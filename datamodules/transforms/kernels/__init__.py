"""The batched kernels: `contract`, then one module for each family, which registers on import."""

from . import color, containers, crops, custom, erasing, mixing, noise, resizing, values, warps

__all__ = [
    "color",
    "containers",
    "crops",
    "custom",
    "erasing",
    "mixing",
    "noise",
    "resizing",
    "values",
    "warps",
]
