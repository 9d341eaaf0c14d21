"""The preprocessing steps: standardization, contrast normalization and whitening."""

from .contrast import ContrastNormalize
from .export import export_statistics
from .fitted_step import FittedStep
from .matrix_files import MatrixFile
from .patch import PatchZCA
from .pca import PCA
from .spectral import SpectralStep
from .standardize import Standardize
from .stored import StoredWhitening
from .zca import ZCA

__all__ = [
    "PCA",
    "ZCA",
    "ContrastNormalize",
    "FittedStep",
    "MatrixFile",
    "PatchZCA",
    "SpectralStep",
    "Standardize",
    "StoredWhitening",
    "export_statistics",
]
