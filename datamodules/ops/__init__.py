"""Tensor operations that know nothing of data sets: affine maps, products, blocks and devices."""
