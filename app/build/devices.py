"""Which device a run uses, how many of it, and in which precision."""

from typing import Any

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry

from whitelight.models.muon import has_fast_bfloat16

from ..config.settings import Settings, blamed_on


def pick_device(settings: Settings) -> torch.device:
    asked = settings.trainer.get("accelerator", "auto")
    present = [
        k for k in ("cuda", "mps", "cpu") if AcceleratorRegistry[k]["accelerator"].is_available()
    ]
    fitting = [kind for kind in present if asked in ("auto", kind, "gpu" if kind != "cpu" else "")]
    if not fitting:
        raise ValueError(
            f"trainer.accelerator is {asked}, but this machine has only {', '.join(present)}."
        )
    return torch.device(fitting[0])


def pick_precision(settings: Settings) -> Any:
    device, asked = pick_device(settings), settings.trainer.get("precision", "auto")
    if asked != "auto":
        return asked
    if has_fast_bfloat16(device):
        return "bf16-mixed"
    return "16-mixed" if device.type == "cuda" else "32-true"


def count_devices(settings: Settings) -> int:
    accelerator = AcceleratorRegistry[pick_device(settings).type]["accelerator"]
    asked = settings.trainer.get("devices", 1)
    with blamed_on("trainer.devices"):
        devices = accelerator.parse_devices(
            accelerator.auto_device_count() if asked == "auto" else asked
        )
    return devices if isinstance(devices, int) else len(devices)
