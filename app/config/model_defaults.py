"""Defaults that follow from a value in another group, which config files can't express."""

from collections.abc import Sequence
from importlib.resources import files

import yaml

from whitelight import models

from .overrides import keys_of
from .settings import Settings, blamed_on

FOLDER_SIZE = 32


def is_named(key: str, overrides: Sequence[str]) -> bool:
    return any(named.split(".")[0] == key for named in keys_of(overrides))


def normalizes_itself(settings: Settings) -> bool:
    """Whether the network is a pretrained one that takes plain pixels."""
    return bool(settings.model.get("pretrained") and settings.model.get("normalize"))


def _pretrained_size(settings: Settings) -> list[int] | None:
    trained_on = {
        "whitelight.models.networks.timm_classifier": "timm_trained_on",
        "whitelight.models.networks.torchvision_classifier": "torchvision_trained_on",
    }.get(settings.model.get("_target_", ""))
    if not (trained_on and settings.model.get("pretrained")):
        return None
    with blamed_on("model"):
        return list(getattr(models.networks, trained_on)(settings.model["name"]).size)


def suit_model(settings: Settings, overrides: Sequence[str]) -> None:
    """Change the defaults that would harm this network or this preprocessing."""
    if settings.data.get("size") == "auto":
        settings.data["size"] = _pretrained_size(settings) or FOLDER_SIZE
    if normalizes_itself(settings) and settings.preprocess:
        default = yaml.safe_load((files("whitelight.conf") / "preprocess/zca.yaml").read_bytes())
        if settings.preprocess != default or is_named("preprocess", overrides):
            raise ValueError(
                "Pretrained weights bring their own normalization. Leave preprocess out, "
                "or add model.normalize=false to use it instead."
            )
        settings.preprocess = {}
    targets = [s.get("_target_", "") for s in settings.preprocess.values() if isinstance(s, dict)]
    if settings.resize and any(target.endswith(".PCA") for target in targets):
        if is_named("resize", overrides):
            raise ValueError("PCA gives components, not pictures, so resize can't apply to them.")
        settings.resize = []
