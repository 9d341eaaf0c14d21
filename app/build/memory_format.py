"""Choosing the memory format, by timing training steps in each."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn

from whitelight.datamodules.ops import MEMORY_FORMATS, in_format

from ..config.settings import Settings
from .devices import usable_formats

log = logging.getLogger("whitelight")

Precision = Callable[[], AbstractContextManager[Any]]
Timings = dict[str, float]  # seconds for each format

ROUNDS = 3
MIN_SECONDS = 0.3  # steps of a small network are too short for three rounds to tell apart


def _step_seconds(network: nn.Module, images: Tensor, precision: Precision) -> float:
    synchronize = torch.get_device_module(images.device).synchronize
    synchronize()
    start = time.perf_counter()
    with precision():
        output = network(images)
    if output.requires_grad:
        output.backward(output.detach())
    synchronize()
    return time.perf_counter() - start


def time_formats(network: nn.Module, images: Tensor, precision: Precision) -> Timings:
    """The best forward and backward pass in each format, taken in turns, on copies."""
    trials = {
        name: (
            deepcopy(network).to(images.device, memory_format=layout),  # type: ignore[call-overload]
            in_format(images.detach(), layout).requires_grad_(images.requires_grad),
        )
        for name, layout in MEMORY_FORMATS.items()
        if name in usable_formats(images.device)
    }
    device, times = images.device, {name: list[float]() for name in trials}
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        while len(times["contiguous"]) <= ROUNDS or sum(times["contiguous"][1:]) < MIN_SECONDS / 2:
            for name, trial in trials.items():
                times[name].append(_step_seconds(*trial, precision))
    return {name: min(times[name][1:]) for name in trials}  # the first round warms up


def time_layers(network: nn.Module, images: Tensor, precision: Precision) -> dict[str, Timings]:
    """Each kind of layer by itself, on inputs like those that it gets in the network."""
    network, calls = deepcopy(network).to(images.device), []
    hooks = [
        layer.register_forward_pre_hook(
            lambda layer, inputs: calls.append((layer, inputs[0].clone()))
        )
        for layer in network.modules()
        if not list(layer.children()) and not isinstance(layer, nn.Identity)
    ]
    with precision():
        network(images)
    for hook in hooks:
        hook.remove()
    kinds: dict[str, Timings] = defaultdict(lambda: defaultdict(float))
    for layer, inputs in calls:
        if inputs.ndim == 4:
            if hasattr(layer, "inplace"):
                layer.inplace = False
            for name, seconds in time_formats(layer, inputs, precision).items():
                kinds[type(layer).__name__][name] += seconds
    return dict(kinds)


def probe_batch(trainer: Trainer, data: Any) -> Tensor:
    count = max(2, min(data.batch_size, data.sizes["train"]))
    images = torch.randn(count, *data.shape, generator=torch.Generator().manual_seed(0))
    batch: Tensor = trainer.precision_plugin.convert_input(images.to(trainer.strategy.root_device))
    return batch


class ChooseFormat(Callback):
    """Puts the network and the batches in `memory_format`, and replaces "auto" by its answer."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        module.configure_model()
        usable = usable_formats(trainer.strategy.root_device)
        if len(usable) == 1:
            self.settings.memory_format = usable[0]
        elif self.settings.memory_format == "auto":
            fastest = self._fastest(trainer, module.network, data) if trainer.is_global_zero else ""
            self.settings.memory_format = trainer.strategy.broadcast(fastest)
        data.memory_format = MEMORY_FORMATS[self.settings.memory_format]
        module.network.to(memory_format=data.memory_format)

    def _fastest(self, trainer: Trainer, network: nn.Module, data: Any) -> str:
        images, plugin = probe_batch(trainer, data), trainer.precision_plugin

        @torch.inference_mode(False)
        def measure() -> dict[str, Tensor]:
            log.info("Timing both memory formats")
            converted = plugin.convert_module(deepcopy(network))
            timings = time_formats(converted, images.clone(), plugin.forward_context)
            return {name: torch.tensor(seconds) for name, seconds in timings.items()}

        device = images.device
        hardware = (
            torch.cuda.get_device_name(device)
            if images.is_cuda
            else torch.cpu.get_capabilities()["cpu_name"]
        )
        key = [
            network,
            images.shape,
            plugin.precision,
            device.type,
            hardware,
            torch.get_num_threads(),
        ]
        timings = data.cache.get("format", f"{key} {torch.__version__}", measure)
        fastest: str = min(timings, key=lambda name: float(timings[name]))
        return fastest
