"""This machine's measured limits, as the seconds that some work would take at them."""

from functools import cache, partial

import numpy as np
import torch

from whitelight.datamodules.ops.matmul import INT8, Linear, full_precision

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


def moving(size: int, device: torch.device) -> float:
    """Reading or writing that many bytes, in one plain copy, which caches help as much."""
    source = torch.rand(size // 8, device=device)
    return race(partial(torch.empty_like(source).copy_, source))[0]


@cache
def _decomposing(size: int) -> float:
    rows = np.random.default_rng(0).random((size, size))
    covariance = rows @ rows.T
    return race(lambda: np.linalg.eigh(covariance), rounds=3, warm=False)[0]


@cache
def _sums_a_second(as_integers: bool) -> float:
    square = torch.randint(-128, 128, (3072, 3072), dtype=torch.int8)
    doubles = square.double().numpy()
    work = partial(torch._int_mm, square, square) if as_integers else lambda: doubles @ doubles
    return 3072**3 / race(work, rounds=3, warm=False)[0]


def fitting(images: torch.Tensor, *, mirror: bool) -> float | None:
    """Half a Gram matrix at the pace of one large product, and LAPACK's float64 decomposition."""
    if not images.is_cpu:
        return None
    size, blocks = images[0].numel(), 2 if mirror else 1
    summing = images.numel() * size / 2 / _sums_a_second(INT8 and images.dtype == torch.uint8)
    return summing + blocks * _decomposing(size // blocks)
