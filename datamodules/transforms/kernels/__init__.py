"""The batched kernels: `contract`, then one module for each family, which registers on import."""

from . import (
    color,
    containers,
    crops,
    custom,
    distortions,
    erasing,
    filters,
    mixing,
    noise,
    policies,
    resizing,
    tones,
    values,
    warps,
)

__all__ = [
    "color",
    "containers",
    "crops",
    "custom",
    "distortions",
    "erasing",
    "filters",
    "mixing",
    "noise",
    "policies",
    "resizing",
    "tones",
    "values",
    "warps",
]
