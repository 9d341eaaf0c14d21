"""From settings to the data and the network, without Lightning."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from hydra.utils import instantiate
from torch import nn

from whitelight.datamodules import Standardize, sources
from whitelight.datamodules.loading.server import BatchServer
from whitelight.datamodules.storage.cache import Cache

from ..config.overrides import keys_of
from ..config.settings import Settings, blamed_on

log = logging.getLogger("whitelight")

Data = TypeVar("Data", bound=BatchServer)


def build_source(settings: Settings) -> sources.Source:
    options = dict(settings["data"])
    if options.get("_target_", "").endswith(".Folder"):  # one key, `path`, for folders and arrays
        options["root"] = options.pop("path")
    with blamed_on("data"):
        source: sources.Source = instantiate(options, _convert_="all")
    return source


def build_steps(
    settings: Settings, group: str, shape: Sequence[int], mean: Callable[[], object] | None = None
) -> list[Any]:
    """A group's steps, in order. `size: same` and `fill: mean` follow the data."""
    steps = []
    for name, options in settings[group].items():
        with blamed_on(f"{group}.{name}"):
            if not isinstance(options, dict) or "_target_" not in options:
                raise ValueError("it is not a step, since it has no _target_.")
            size = {"size": list(shape[1:])} if options.get("size") == "same" else {}
            fill = {"fill": mean()} if mean and options.get("fill") == "mean" else {}
            steps.append(instantiate(options | size | fill, _convert_="all"))
    return steps


def _mean_color(settings: Settings, source: sources.Source) -> list[int] | int:
    """The training images' mean, in the units that `augment` sees."""
    whitens_first = not settings["augment_first"] and settings["preprocess"]
    if whitens_first or source.load().preprocessed:
        return 0
    step, options = Standardize(), {key: settings[key] for key in ("val_size", "cache_dir")}
    BatchServer(source, preprocess=[step], **options).setup()
    return (255 * step.mean.flatten()).round().int().tolist()


def skip_second_whitening(
    settings: Settings, source: sources.Source, overrides: Sequence[str]
) -> None:
    """Exported data is whitened already, so the default `preprocess` doesn't apply to it."""
    asked = any(key.split(".")[0] == "preprocess" for key in keys_of(overrides))
    preprocessed = source.load(Cache(settings["cache_dir"])).preprocessed
    if preprocessed and settings["preprocess"] and not asked:
        log.info("The data is marked as preprocessed, so it is used as it is.")
        settings["preprocess"] = {}


def build_data(kind: type[Data], settings: Settings, source: sources.Source) -> Data:
    shape = source.load(Cache(settings["cache_dir"])).splits["train"].images.shape[1:]
    plain = ("augment_first", "batch_size", "drop_last", "val_size", "seed", "cache_dir")
    mean = cache(partial(_mean_color, settings, source))
    return kind(
        source,
        augment=build_steps(settings, "augment", shape, mean),
        preprocess=build_steps(settings, "preprocess", shape),
        eval_transform=build_steps(settings, "eval_transform", shape),
        **{key: settings[key] for key in plain},
    )


def configured_server(settings: Settings, overrides: Sequence[str]) -> BatchServer:
    """The batches that `train.py` would get."""
    source = build_source(settings)
    skip_second_whitening(settings, source, overrides)
    return build_data(BatchServer, settings, source)


def build_network(settings: Settings, shape: Sequence[int], num_classes: int) -> nn.Module:
    with blamed_on("model"):
        network: nn.Module = instantiate(settings["model"], shape, num_classes, _convert_="all")
    # A network that can't take these images should say so now, not in the middle of the run.
    for scale in {1, *settings["resize"]}:
        size = [max(1, round(side * scale)) for side in shape[1:]]
        key = "model" if scale == 1 else "resize"
        with blamed_on(f"{key} (on images of {size[0]}×{size[1]})"), torch.no_grad():
            network.eval()(torch.zeros(1, shape[0], *size))
    return network.train()
