"""Matrix products at full precision and speed. All of torch's private operators are here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .blocks import is_captured

# Whether this CPU has the fast paths. The plain paths give the same results on any other.
ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


def has_int8_products(device: torch.device) -> bool:
    return ONEDNN and device.type == "cpu" and _has_exact_vnni()


@cache
def _has_exact_vnni() -> bool:
    if not torch.cpu._is_vnni_supported() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    # ONEDNN_MAX_CPU_ISA can hold oneDNN to older instructions, whose 16-bit sums saturate.
    extremes = torch.full((128, 128), 127, dtype=torch.int8)
    return bool((torch._int_mm(extremes.T, extremes) == 128 * 127**2).all())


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
        self.weight = weight
        self._packed = None
        # On AMD processors oneDNN is two to three times as fast as the MKL behind torch.mm.
        if ONEDNN and weight.is_cpu and weight.dtype == torch.float32:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._packed is None or rows.requires_grad or is_captured():
            return rows @ self.weight.T
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows.contiguous(), self._packed, None, "none", [], ""
        )
        return product

    def __reduce__(self) -> tuple[type["Linear"], tuple[Tensor]]:
        return Linear, (self.weight,)  # packed weights can't be pickled


def int8_product(left: Tensor, right: Tensor) -> Tensor:
    """left·right as int32. It is fast only where `has_int8_products`."""
    return torch._int_mm(left, right)
