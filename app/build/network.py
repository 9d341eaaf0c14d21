"""From the settings to the network, without Lightning."""

from collections.abc import Sequence

import torch
from hydra.utils import instantiate
from torch import nn

from ..config.settings import Settings, blamed_on


def build_network(settings: Settings, shape: Sequence[int], num_classes: int) -> nn.Module:
    with blamed_on("model"):
        network: nn.Module = instantiate(settings.model, shape, num_classes, _convert_="all")
    # A network that can't take these images should say so now, not in the middle of the run.
    for scale in {1, *settings.resize}:
        size = [max(1, round(side * scale)) for side in shape[1:]]
        key = "model" if scale == 1 else "resize"
        with blamed_on(f"{key} (on images of {size[0]}×{size[1]})"), torch.no_grad():
            network.eval()(torch.zeros(1, shape[0], *size))
    return network.train()
