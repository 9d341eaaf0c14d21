"""The preprocessing steps: standardization, contrast normalization and whitening."""

from .contrast import ContrastNormalize
from .fitted_step import FittedStep
from .patch import PatchZCA
from .pca import PCA
from .standardize import Standardize
from .stored import StoredWhitening
from .zca import ZCA

__all__ = [
    "PCA",
    "ZCA",
    "ContrastNormalize",
    "FittedStep",
    "PatchZCA",
    "Standardize",
    "StoredWhitening",
]
