"""torchvision's transforms, compiled into batched kernels."""

from .compiled import ImageKind
from .compiler import compile_lists
from .extras import AlternatingFlip, Batched, Cutout, PerImage, Views
from .kernels.builder import name_of
from .kernels.contract import BatchGenerator, Kernel
from .kernels.registry import inner_steps
from .pipeline import Pipeline

__all__ = [
    "AlternatingFlip",
    "BatchGenerator",
    "Batched",
    "Cutout",
    "ImageKind",
    "Kernel",
    "PerImage",
    "Pipeline",
    "Views",
    "compile_lists",
    "inner_steps",
    "name_of",
]
