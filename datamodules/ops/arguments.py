"""Checks of arguments, with errors that name them."""

from typing import Any

import torch


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be an integer, {least} or more, got {value!r}.")
    return int(value)


def resolve_device(device: torch.device | str) -> torch.device:
    """The device with its index, so that "cuda" and "cuda:0" compare equal."""
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"The device {str(device)!r} is not there: {cause}.") from error
