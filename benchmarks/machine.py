"""This machine's measured limits, as the seconds that some work would take at them."""

from functools import cache, partial

import numpy as np
import torch

from whitelight.datamodules.ops.matmul import Linear, full_precision, has_int8_products

from .harness import race


@cache
def _products_a_second(device: torch.device) -> float:
    rows = torch.rand(1024, 1536, device=device)
    product = Linear(torch.rand(1536, 1536, device=device))
    with full_precision(device):
        return 1024 * 1536**2 / race(lambda: product(rows))[0]


def multiplying(products: float, device: torch.device) -> float:
    """That many float32 multiply-adds, at the pace of one large matrix product."""
    return products / _products_a_second(device)


@cache
def _decomposing(size: int) -> float:
    rows = np.random.default_rng(0).random((size, size))
    covariance = rows @ rows.T
    return race(lambda: np.linalg.eigh(covariance), rounds=3, warm=False)[0]


@cache
def _sums_a_second(dtype: torch.dtype) -> float:
    square = torch.randint(-128, 128, (3072, 3072), dtype=dtype)
    array = square.numpy()
    work = partial(torch._int_mm, square, square) if dtype == torch.int8 else lambda: array @ array
    return 3072**3 / race(work, rounds=3, warm=False)[0]


def fitting(images: torch.Tensor, *, mirror: bool) -> float | None:
    """The products of a fit at the pace of one large one, and LAPACK's float64 decomposition."""
    if not images.is_cpu:
        return None
    count, size, blocks = len(images), images[0].numel(), 2 if mirror else 1
    if count < size // blocks:  # half a Gram matrix, and the eigenvectors from its own
        return 1.5 * count**2 * size / _sums_a_second(torch.float64) + blocks * _decomposing(count)
    dtype = torch.float32 if images.dtype == torch.uint8 else torch.float64
    if images.dtype == torch.uint8 and has_int8_products(images.device):
        dtype = torch.int8
    products = count * size**2 / 2 / (1 if dtype == torch.int8 else blocks)
    return products / _sums_a_second(dtype) + blocks * _decomposing(size // blocks)
