"""Tables that no draw changes, which so need not travel with each pass."""

from typing import Any

import numpy as np
import torch

from ...ops.devices import upload
from ...ops.matmul import making_constants


class Constants:
    """Arrays that are uploaded once to each device. Compiling a list is their first use."""

    def __init__(self, *arrays: np.ndarray) -> None:
        self._arrays = arrays
        self._uploaded: dict[torch.device, tuple[Any, ...]] = {}

    def on(self, device: torch.device) -> tuple[Any, ...]:
        if device not in self._uploaded:
            with making_constants():
                self._uploaded[device] = upload(self._arrays, device)
        return self._uploaded[device]
