"""Where a split's images lie: on the device if they fit, and else on the host or on disk."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..ops.devices import fits_on
from ..sources import Split


@dataclass(eq=False)
class PlacedImages:
    """Each copy is made when a batch first needs it."""

    images: Tensor
    device: torch.device
    streamed: bool = False  # they stay where they are, and batches are read ahead

    @classmethod
    def of(cls, split: Split, device: torch.device, stream: bool | None) -> "PlacedImages":
        if stream is None:
            on_cpu = device.type == "cpu"
            stream = split.on_disk if on_cpu else not fits_on(device, split.images.nbytes)
        return cls(split.images, device, stream)

    @cached_property
    def on_device(self) -> Tensor:
        return self.images.to(self.device)

    @cached_property
    def on_host(self) -> Tensor:
        return self.images.cpu()
