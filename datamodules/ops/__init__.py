"""Tensor operations that know nothing of data sets: affine maps, products, blocks and devices."""

from .devices import MEMORY_FORMATS, in_format

__all__ = ["MEMORY_FORMATS", "in_format"]
