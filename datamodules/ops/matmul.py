"""Matrix products at full precision and speed. All of torch's private operators are here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .blocks import is_captured

# Which fast paths this CPU has. The plain paths give the same results on any other.
ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
INT8 = ONEDNN and torch.cpu._is_vnni_supported()


def has_float64(device: torch.device) -> bool:
    return device.type != "mps"


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turn off autocast, TF32 and bfloat16 products, then put the user's settings back."""
    if torch.compiler.is_compiling() or device.type == "meta":
        yield
        return
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.mkldnn.matmul]
    switches += [backends.cudnn.conv, backends.mkldnn.conv]
    saved = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    # Only now, since this older getter raises while a switch contradicts it.
    saved_level = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(saved_level)
        for switch, precision in zip(switches, saved, strict=True):
            switch.fp32_precision = precision


@contextmanager
def making_constants() -> Iterator[None]:
    """For tensors that are made once and kept: autograd may use them, and no trace records them."""
    trace = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch._C._set_tracing_state(trace)  # type: ignore[attr-defined]


class Linear:
    """Multiplies rows by `weight`ᵀ. Call it under `full_precision`."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight.contiguous()
        self._packed = None
        # On AMD processors oneDNN is two to three times as fast as the MKL behind torch.mm.
        if ONEDNN and weight.is_cpu and weight.dtype == torch.float32:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._packed is None or rows.requires_grad or is_captured():
            return rows @ self.weight.T
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows.contiguous(), self._packed, None, "none", [], ""
        )
        return product

    def __reduce__(self) -> tuple[type["Linear"], tuple[Tensor]]:
        return Linear, (self.weight,)  # packed weights can't be pickled


def add_upper_gram(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows to the float64 `total`. Below the diagonal, `total` is left undefined.

    The sums are exact for up to 2¹⁷ − 1 int8 rows.
    """
    as_integers = INT8 and rows.is_cpu and rows.dtype == torch.int8
    rows = rows if as_integers else rows.double()
    if rows.is_cpu and not as_integers:  # NumPy sees the symmetry, and its BLAS is the faster
        total += torch.from_numpy(rows.numpy().T @ rows.numpy())
        return
    multiply, block = (torch._int_mm, 128) if as_integers else (torch.mm, 384)
    for start in range(0, len(total), block):
        stop = start + block
        total[start:stop, start:] += multiply(rows[:, start:stop].T, rows[:, start:])


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A covariance's eigenvalues, largest first, and its eigenvectors as columns, on the CPU."""
    # NumPy's LAPACK is the faster, but its threads then spin and hold torch's up for 0.1 s.
    if matrix.is_cpu and len(matrix) > 1024:
        values, vectors = map(torch.from_numpy, np.linalg.eigh(matrix.numpy()))
    else:
        values, vectors = torch.linalg.eigh(matrix)
    return values.flip(0).clamp_min(0).cpu(), vectors.flip(1).contiguous().cpu()
