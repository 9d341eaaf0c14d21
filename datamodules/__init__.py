"""The DataModule, and the sources, transforms and whitening steps that it is made of."""

from typing import TYPE_CHECKING, Any

from . import sources
from .presets import preset
from .steps import PCA, ZCA, ContrastNormalize, FittedStep, PatchZCA, Standardize, StoredWhitening
from .transforms import AlternatingFlip, Batched, Cutout, PerImage, Pipeline

if TYPE_CHECKING:
    from .datamodule import ImageDataModule

__all__ = [
    "PCA",
    "ZCA",
    "AlternatingFlip",
    "Batched",
    "ContrastNormalize",
    "Cutout",
    "FittedStep",
    "ImageDataModule",
    "PatchZCA",
    "PerImage",
    "Pipeline",
    "Standardize",
    "StoredWhitening",
    "preset",
    "sources",
]


def __getattr__(name: str) -> Any:
    # Only the DataModule needs Lightning, which takes seconds to import.
    if name == "ImageDataModule":
        from .datamodule import ImageDataModule  # noqa: PLC0415

        return ImageDataModule
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
