"""Stable identities of tensors and of steps, for the cache's keys and for checkpoints."""

from enum import Enum
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn


def digest(*tensors: Tensor) -> str:
    """A hash of the shapes, dtypes and contents, whatever the strides are."""
    hasher = xxhash.xxh3_128()
    for tensor in tensors:
        hasher.update(f"{tuple(tensor.shape)}{tensor.dtype}".encode())
        rows = torch.atleast_1d(tensor.detach())
        for chunk in rows.split(max(1, 2**24 // max(1, rows.shape[1:].numel()))):
            values = chunk.float() if chunk.dtype == torch.bfloat16 else chunk  # NumPy lacks it
            hasher.update(values.cpu().contiguous().numpy())
    return hasher.hexdigest()


class UnstableError(Exception):
    """The value holds code that we can't see change: a function, or a user's class."""


def settings_of(step: object) -> dict[str, Any]:
    """Its public attributes. A module's mode is no setting."""
    attributes = getattr(step, "__dict__", {})
    return {k: v for k, v in attributes.items() if k[0] != "_" and k != "training"}


def identity(value: object) -> str:
    """Text that is equal for two steps only if they do the same. Raises `UnstableError`."""
    if value is None or isinstance(value, int | float | str | type | Enum | torch.dtype):
        return repr(value)
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return digest(torch.as_tensor(value))
    if isinstance(value, list | tuple | nn.ModuleList):
        return f"[{', '.join(map(identity, value))}]"
    if isinstance(value, dict):
        return identity(sorted((identity(key), identity(item)) for key, item in value.items()))
    kind = type(value)
    if kind is nn.Identity or kind.__module__.split(".")[0] in ("torchvision", "whitelight"):
        settings = settings_of(value)
        if isinstance(value, nn.Module):
            settings |= dict(value.named_children()) | dict(value.named_buffers(recurse=False))
        return f"{kind.__module__}.{kind.__name__}{identity(settings)}"
    raise UnstableError
