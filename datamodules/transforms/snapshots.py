"""Noticing that a step's settings have changed since it was compiled."""

from enum import Enum
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..storage.fingerprints import settings_of
from ..whitening import FittedStep
from .kernels.registry import is_from_library

_PLAIN = (int, float, str, type(None), Enum)


class _Same:
    """Equal only for the same object, and for a tensor only if nothing has written to it."""

    def __init__(self, value: object) -> None:
        self.value = value
        self.writes = (
            value._version if isinstance(value, Tensor) and not value.is_inference() else 0
        )

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Same) and (self.value is other.value) & (
            self.writes == other.writes
        )

    __hash__ = None  # type: ignore[assignment]


def snapshot(value: object) -> object:
    """Equal to a later one only if compiling the steps again would give the same.

    A user's own step is called anew for each batch, so its attributes don't matter here.
    """
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, list | tuple | nn.ModuleList) or type(value) is nn.Sequential:
        return [snapshot(item) for item in value]
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if not (is_from_library(value) or isinstance(value, FittedStep)):
        return _Same(value)
    held = [getattr(value, name, None) for name in ("_buffers", "_modules")]
    return _Same(value), snapshot([settings_of(value), *held])
