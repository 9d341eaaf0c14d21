from . import sources
from .datamodule import ImageDataModule
from .presets import preset
from .steps import PCA, ZCA, ContrastNormalize, FittedStep, PatchZCA, Standardize, StoredWhitening
from .transforms import AlternatingFlip, Batched, Cutout, PerImage, Pipeline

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
