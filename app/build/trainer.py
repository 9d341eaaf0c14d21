"""From settings to Lightning's objects: the Classifier, and a Trainer on the right device."""

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.accelerators import AcceleratorRegistry
from lightning.pytorch.callbacks import EMAWeightAveraging

from whitelight.models import Classifier, Schedule
from whitelight.models.muon import has_fast_bfloat16

from ..config.settings import Settings, blamed_on
from ..training.keep_last import WholeFileIO
from ..training.memory_format import ChooseFormat
from ..training.progress import Progress
from .data import build_network


class AverageWeights(EMAWeightAveraging):
    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_train_end(trainer, pl_module)  # which a run resumed at its end never reaches


def quiet_libraries() -> None:
    """Hide what the libraries say on every run, and that no user can act on."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime"
    warnings.filterwarnings("ignore", r".*LeafSpec.* is deprecated")
    warnings.filterwarnings("ignore", r".*WeightAveraging callback with a model that overrides")
    warnings.filterwarnings("ignore", r"Experiment logs directory .* exists and is not empty")


def pick_device(settings: Settings) -> torch.device:
    asked = settings["trainer"].get("accelerator", "auto")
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
    device, asked = pick_device(settings), settings["trainer"].get("precision", "auto")
    if asked != "auto":
        return asked
    if has_fast_bfloat16(device):
        return "bf16-mixed"
    return "16-mixed" if device.type == "cuda" else "32-true"


def count_devices(settings: Settings) -> int:
    accelerator = AcceleratorRegistry[pick_device(settings).type]["accelerator"]
    asked = settings["trainer"].get("devices", 1)
    with blamed_on("trainer.devices"):
        devices = accelerator.parse_devices(
            accelerator.auto_device_count() if asked == "auto" else asked
        )
    return devices if isinstance(devices, int) else len(devices)


def build_classifier(settings: Settings) -> Classifier:
    with blamed_on("schedule"):
        schedule = Schedule(**settings["schedule"])
    with blamed_on("optimizer"):
        optimizer = instantiate(settings["optimizer"], _partial_=True, _convert_="all")
        optimizer([("weight", torch.nn.Parameter(torch.zeros(1, 1)))])
    plain = ("label_smoothing", "resize", "tta", "test_float32", "compile", "seed")
    network = partial(build_network, settings)
    return Classifier(network, optimizer, schedule, **{key: settings[key] for key in plain})


def build_trainer(
    settings: Settings, folder: Path | None, last: Sequence[Callback] = ()
) -> Trainer:
    """With no `folder`, the Trainer writes nothing. The `last` callbacks run after all others."""
    options = dict(settings["trainer"])
    device = pick_device(settings)
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # the whitening keeps full precision regardless
    # Both are process-wide, so a sweep's job must always set them.
    deterministic = options.setdefault("deterministic", False)
    if options.get("benchmark") is None:
        options["benchmark"] = not deterministic
    ours = [ChooseFormat(settings), Progress(visible=options.get("enable_progress_bar", True))]
    if settings["average_weights"]:
        ours.append(AverageWeights(decay=settings["average_weights"]))
    logger = False
    if folder and settings["logger"]:
        with blamed_on("logger"):
            logger = instantiate(settings["logger"], save_dir=str(folder), _convert_="all")
    with blamed_on("trainer"):
        options = instantiate(options, _convert_="all")
        options |= {
            "accelerator": device.type,
            "precision": pick_precision(settings),
            "callbacks": [*ours, *options.get("callbacks", []), *last],
            "plugins": [WholeFileIO(), *options.get("plugins", [])],
            "enable_progress_bar": False,  # ours take the place of these two
            "enable_checkpointing": False,
        }
        return Trainer(logger=logger, default_root_dir=folder, **options)
