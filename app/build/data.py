"""From settings to the data, without Lightning."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any, TypeVar

import torch
from hydra.utils import instantiate

from whitelight.datamodules import Select, Standardize, sources
from whitelight.datamodules.loading import BatchServer
from whitelight.datamodules.storage import Cache

from ..config.model_defaults import is_named, normalizes_itself
from ..config.settings import Settings, blamed_on
from .steps import build_steps

log = logging.getLogger("whitelight")

Data = TypeVar("Data", bound=BatchServer)


def build_source(settings: Settings) -> sources.Source:
    options = dict(settings.data)
    if options.get("_target_", "").endswith(".Folder"):  # one key, `path`, for folders and arrays
        options["root"] = options.pop("path")
    with blamed_on("data"):
        source: sources.Source = instantiate(options, _convert_="all")
    return source


def _choice_of_images(settings: Settings) -> dict[str, Any]:
    """The DataModule's arguments that decide which images are trained on, and its cache."""
    chosen = {key: value for key, value in asdict(settings.subset).items() if value is not None}
    with blamed_on("subset"):
        subset = Select(**chosen) if chosen else None
    fold = None if settings.fold is None else (settings.fold, settings.folds)
    return dict(val_size=settings.val_size, fold=fold, subset=subset, cache_dir=settings.cache_dir)  # noqa: C408


def _mean_color(settings: Settings, source: sources.Source) -> list[int] | int:
    """The training images' mean, in the units that `augment` sees."""
    whitens_first = not settings.augment_first and settings.preprocess
    if whitens_first or source.load().preprocessed:
        return 0
    step = Standardize()
    BatchServer(source, preprocess=[step], **_choice_of_images(settings)).setup()
    return (255 * step.mean.flatten()).round().int().tolist()


def suit_data(settings: Settings, source: sources.Source, overrides: Sequence[str]) -> None:
    """Settle the defaults that follow from the data."""
    if source.load(Cache(settings.cache_dir)).preprocessed:
        if normalizes_itself(settings):
            raise ValueError(
                "This data is whitened already, but pretrained weights expect pixels. "
                "Add model.normalize=false to use it anyway."
            )
        if settings.preprocess and not is_named("preprocess", overrides):
            log.info("The data is marked as preprocessed, so it is used as it is.")
            settings.preprocess = {}
    _suit_size(settings, source)


def _suit_size(settings: Settings, source: sources.Source) -> None:
    """Few images need small batches and many epochs to give a network enough steps."""
    trainer = settings.trainer
    if "auto" not in (settings.batch_size, trainer.get("max_epochs")):
        return
    images = BatchServer(source, **_choice_of_images(settings)).sizes["train"]
    root = 2 ** math.ceil(math.log2(images) / 2)  # √N, rounded up to a power of two
    batch_size = min(max(root, 16), 256)
    if settings.batch_size == "auto":
        settings.batch_size = batch_size
    if trainer.get("max_epochs") == "auto":
        epochs = min(max(round(1500 * batch_size / images), 14), 200)
        trainer["max_epochs"] = -1 if trainer.get("max_steps", -1) > 0 else epochs


def build_data(kind: type[Data], settings: Settings, source: sources.Source) -> Data:
    """`settings` hold no "auto" any more: see `suit_data`."""
    shape = source.load(Cache(settings.cache_dir)).splits["train"].images.shape[1:]
    plain = ("augment_first", "batch_size", "drop_last", "sampling", "seed", "num_workers")
    mean = cache(partial(_mean_color, settings, source))
    return kind(
        source,
        augment=build_steps(settings, "augment", shape, mean) + build_steps(settings, "mix", shape),
        preprocess=build_steps(settings, "preprocess", shape),
        eval_transform=build_steps(settings, "eval_transform", shape),
        **_choice_of_images(settings),
        **{key: getattr(settings, key) for key in plain},
    )


def configured_server(settings: Settings, overrides: Sequence[str]) -> BatchServer:
    """The batches that `train.py` would get."""
    source = build_source(settings)
    suit_data(settings, source, overrides)
    return build_data(BatchServer, settings, source)


def check_classes(data: sources.Data) -> None:
    """Refuse data on which a classifier's accuracy would mean nothing."""
    for name, split in data.splits.items():
        if split.labels.ndim == 2 and (split.labels < 0).any():
            raise ValueError(
                f"The {name} split has negative soft labels, for which the cross-entropy has no "
                "minimum. Give probabilities, such as the softmax of logits."
            )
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
