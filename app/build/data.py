"""From settings to the data, without Lightning."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from hydra.utils import instantiate

from whitelight.datamodules import Standardize, sources
from whitelight.datamodules.loading.server import BatchServer
from whitelight.datamodules.storage import Cache

from ..config.overrides import keys_of
from ..config.settings import Settings, blamed_on

log = logging.getLogger("whitelight")

Data = TypeVar("Data", bound=BatchServer)


def build_source(settings: Settings) -> sources.Source:
    options = dict(settings.data)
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
    for name, options in getattr(settings, group).items():
        with blamed_on(f"{group}.{name}"):
            if not isinstance(options, dict) or "_target_" not in options:
                raise ValueError("it is not a step, since it has no _target_.")
            size = {"size": list(shape[1:])} if options.get("size") == "same" else {}
            fill = {"fill": mean()} if mean and options.get("fill") == "mean" else {}
            steps.append(instantiate(options | size | fill, _convert_="all"))
    return steps


def _mean_color(settings: Settings, source: sources.Source) -> list[int] | int:
    """The training images' mean, in the units that `augment` sees."""
    whitens_first = not settings.augment_first and settings.preprocess
    if whitens_first or source.load().preprocessed:
        return 0
    step, options = (
        Standardize(),
        {key: getattr(settings, key) for key in ("val_size", "cache_dir")},
    )
    BatchServer(source, preprocess=[step], **options).setup()
    return (255 * step.mean.flatten()).round().int().tolist()


def skip_second_whitening(
    settings: Settings, source: sources.Source, overrides: Sequence[str]
) -> None:
    """Exported data is whitened already, so the default `preprocess` doesn't apply to it."""
    asked = any(key.split(".")[0] == "preprocess" for key in keys_of(overrides))
    preprocessed = source.load(Cache(settings.cache_dir)).preprocessed
    if preprocessed and settings.preprocess and not asked:
        log.info("The data is marked as preprocessed, so it is used as it is.")
        settings.preprocess = {}


def build_data(kind: type[Data], settings: Settings, source: sources.Source) -> Data:
    shape = source.load(Cache(settings.cache_dir)).splits["train"].images.shape[1:]
    plain = ("augment_first", "batch_size", "drop_last", "val_size", "seed", "cache_dir")
    mean = cache(partial(_mean_color, settings, source))
    return kind(
        source,
        augment=build_steps(settings, "augment", shape, mean),
        preprocess=build_steps(settings, "preprocess", shape),
        eval_transform=build_steps(settings, "eval_transform", shape),
        **{key: getattr(settings, key) for key in plain},
    )


def configured_server(settings: Settings, overrides: Sequence[str]) -> BatchServer:
    """The batches that `train.py` would get."""
    source = build_source(settings)
    skip_second_whitening(settings, source, overrides)
    return build_data(BatchServer, settings, source)


def check_classes(data: sources.Data) -> None:
    """Refuse data on which a classifier's accuracy would mean nothing."""
    hard = {name: split.hard_labels for name, split in data.splits.items()}
    labelled = {name: labels[labels != sources.NO_LABEL] for name, labels in hard.items()}
    trained = labelled["train"].unique()
    if len(trained) < 2:
        found = f"a single class, {data.classes[trained[0]]!r}" if len(trained) else "no labels"
        raise ValueError(f"The train split has {found}; a classifier needs two classes or more.")
    for name, labels in labelled.items():
        unseen = ~torch.isin(labels, trained)
        if unseen.sum() > len(labels) / 2:
            raise ValueError(
                f"Most {name} images are in classes that have no training image, such as "
                f"{data.classes[labels[unseen][0]]!r}, so their accuracy would mean nothing."
            )
