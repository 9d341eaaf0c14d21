from . import sources
from .datamodule import ImageDataModule
from .presets import preset
from .transforms import AlternatingFlip, Batched, Cutout, PerImage, Pipeline
from .whitening import (
    PCA,
    ZCA,
    ContrastNormalize,
    FittedStep,
    PatchZCA,
    Standardize,
    StoredWhitening,
)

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
