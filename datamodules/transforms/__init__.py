"""torchvision's transforms, compiled into batched kernels."""

from .extras import AlternatingFlip, Batched, Cutout, PerImage
from .pipeline import Pipeline

__all__ = ["AlternatingFlip", "Batched", "Cutout", "PerImage", "Pipeline"]
