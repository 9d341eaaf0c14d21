"""From a group of the settings to its transforms."""

import inspect
from collections.abc import Callable, Sequence
from enum import Enum, EnumType
from typing import Any, get_args

from hydra.utils import get_object, instantiate

from ..config.settings import Settings, blamed_on


def build_steps(
    settings: Settings, group: str, shape: Sequence[int], mean: Callable[[], object] | None = None
) -> list[Any]:
    """A group's steps, in order. `size: same` and `fill: mean` follow the data."""

    def filled_in(value: Any) -> Any:
        """A step's options, and those of the steps inside it."""
        if isinstance(value, list):
            return [filled_in(item) for item in value]
        if not (isinstance(value, dict) and "_target_" in value):
            return value
        options = {key: filled_in(item) for key, item in value.items()}
        if options.get("size") == "same":
            options["size"] = list(shape[1:])
        if mean and options.get("fill") == "mean":
            options["fill"] = mean()
        return options | _enum_members(options)

    steps = []
    for name, options in getattr(settings, group).items():
        with blamed_on(f"{group}.{name}"):
            if not isinstance(options, dict) or "_target_" not in options:
                raise ValueError("it is not a step, since it has no _target_.")
            steps.append(instantiate(filled_in(options), _convert_="all"))
    return steps


def _enum_members(options: dict[str, Any]) -> dict[str, Enum]:
    """The options that name a member of their parameter's enum, such as `policy: cifar10`."""
    words = {k: word for k, word in options.items() if isinstance(word, str) and k[0] != "_"}
    parameters = inspect.signature(get_object(options["_target_"])).parameters if words else {}
    members: dict[str, Any] = {}
    for key in words.keys() & parameters.keys():
        hint, default = parameters[key].annotation, parameters[key].default
        for kind in (type(default), hint, *get_args(hint)):
            if isinstance(kind, EnumType):
                known: dict[str, Any] = {
                    n.lower(): member for n, member in kind.__members__.items()
                }
                members[key] = known.get(words[key].lower().replace("-", "_"))
                if members[key] is None:
                    raise ValueError(f"{key} must be one of {', '.join(known)}, got {words[key]}.")
    return members
