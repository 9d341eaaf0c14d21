"""Which device a run uses, how many of it, and in which precision."""

import re
from typing import Any

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.accelerators import AcceleratorRegistry

from whitelight.models import has_fast_bfloat16

from ..config.settings import Settings, blamed_on
from .cluster import launched_ranks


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


def count_ranks(settings: Settings) -> int:
    return count_devices(settings) * int(settings.trainer.get("num_nodes", 1))


def check_cuda_build(device: torch.device) -> None:
    """Refuse a GPU that this build of torch has no kernels for, before the first one fails."""
    built = [re.match(r"(sm|compute)_(\d+)(\d)", name) for name in torch.cuda.get_arch_list()]
    oldest = min(((int(found[2]), int(found[3])) for found in built if found), default=(0, 0))
    if (capability := torch.cuda.get_device_capability(device)) < oldest:
        raise ValueError(
            f"This build of torch has no kernels for the {torch.cuda.get_device_name(device)} "
            f"(compute capability {capability[0]}.{capability[1]}). Install torch's build for "
            "CUDA 12.6, which has those for Volta and Pascal, or set trainer.accelerator=cpu."
        )


def usable_formats(device: torch.device) -> list[str]:
    """On MPS, batch norm's gradients in channels_last are wrong before torch 2.14."""
    broken = device.type == "mps" and torch.__version__ < "2.14.0a0"
    return ["contiguous"] if broken else ["channels_last", "contiguous"]


class SrunEnvironment(SLURMEnvironment):
    """Takes tasks however they were asked for. Lightning insists on --ntasks-per-node."""

    @staticmethod
    def _validate_srun_variables() -> None:
        pass

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        pass  # `run_on_all_ranks` compares the counts


def cluster_environment() -> ClusterEnvironment:
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    return SrunEnvironment(auto_requeue=False) if launched_ranks() else LightningEnvironment()
