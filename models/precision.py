"""Which number formats a device is fast in, and how to insist on float32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """No autocast, and no TF32 or bfloat16 inside products and convolutions."""
    backends: Any = torch.backends
    switches = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    with ExitStack() as undo, torch.autocast(device.type, enabled=False):
        for switch in switches:
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch's older setting must agree with the switches. It can't be read if it didn't before.
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
