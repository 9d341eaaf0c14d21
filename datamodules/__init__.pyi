from . import sources
from .datamodule import ImageDataModule
from .loading import Select
from .presets import preset
from .transforms import AlternatingFlip, Batched, Cutout, Kernel, PerImage, Pipeline, Views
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
    "Kernel",
    "PatchZCA",
    "PerImage",
    "Pipeline",
    "Select",
    "Standardize",
    "StoredWhitening",
    "Views",
    "preset",
    "sources",
]
