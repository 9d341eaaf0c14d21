"""Draw what each step does to the images."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whitelight.datamodules import FittedStep
from whitelight.datamodules.loading import BatchServer
from whitelight.datamodules.storage import written_whole
from whitelight.datamodules.transforms import (
    BatchGenerator,
    ImageKind,
    compile_lists,
    inner_steps,
    name_of,
)
from whitelight.datamodules.whitening import SpectralStep
from whitelight.models.networks import NearestMean

from ..build.data import configured_server
from ..config.composing import compose
from .preview_figure import COLUMNS, Row, filters_of, preview_figure

SUFFIXES = (".png", ".pdf", ".svg")


def _stretched(images: Tensor) -> Tensor:
    """Signed values for the eye: the mean is grey, and three deviations are black or white."""
    return (images - images.mean()) / (6 * images.std().clamp_min(1e-12)) + 0.5


def _label(step: Any) -> str:
    """A container goes by the steps inside it."""
    inner = [_label(each) for each in inner_steps(step)]
    return (" or " if name_of(step) == "RandomChoice" else ", ").join(inner) or name_of(step)


def _step_rows(data: BatchServer, images: Tensor, labels: Tensor) -> Iterator[Row]:
    """The same images, with the same draws, after each step, and then taken back."""
    lists = data.transforms.in_order(augmented=True)
    whitened = data.source.load().preprocessed
    takes = ImageKind(tuple(images.shape[1:]), images.dtype, images.device, whitened)

    def after(*prefix: list[Callable[..., Any]]) -> tuple[Tensor, Tensor]:
        compiled = compile_lists(takes, *prefix, num_classes=len(data.classes))
        drawn = compiled.draw(BatchGenerator([data.seed], np.arange(len(images))), len(images))
        values, _ = compiled.apply(images, labels, drawn)
        return values, _stretched(values) if compiled.whitened else values

    yield "original", after()[1]
    for number, steps in enumerate(lists):
        for end, step in enumerate(steps, 1):
            yield _label(step), after(*lists[:number], steps[:end])[1]

    values, _ = after(*(lists if data.transforms.augment_first else lists[:1]))
    remaining = list(data.transforms.preprocess)
    while remaining and isinstance(last := remaining[-1], FittedStep):
        values = last.inverse(values)
        remaining.pop()
    if len(remaining) < len(data.transforms.preprocess):
        yield "reconstruction", _stretched(values) if remaining or whitened else values


def _class_means(data: BatchServer) -> Tensor:
    averager, batches = (
        NearestMean(data.shape, len(data.classes) or 1),
        data.batches("train", augment=False),
    )
    # Without classes, all images count as one.
    averager.fit(batches if data.classes else ((x, torch.zeros_like(y)) for x, y in batches))
    means = averager.means[:COLUMNS].view(-1, *data.shape)
    return (
        _stretched(means)
        if data.transforms.preprocess or data.source.load().preprocessed
        else means
    )


def _examples(labels: Tensor) -> list[int]:
    """The first image of each class, then the second, until the row is full."""
    by_class = [(labels == label).nonzero()[:COLUMNS, 0].tolist() for label in labels.unique()]
    return [row for rows in zip_longest(*by_class) for row in rows if row is not None][:COLUMNS]


@torch.no_grad()
def write_preview(data: BatchServer, out: Path) -> None:
    data.setup()
    train, (_, rows) = data.source.load().splits["train"], data.rows("train")
    chosen = rows[_examples(train.hard_labels[rows])]
    steps = list(_step_rows(data, train.images[chosen], train.labels[chosen]))
    plain = BatchServer(data.source, val_size=data.val_size, fold=data.fold, subset=data.subset)
    means = [("class mean", _class_means(plain)), ("preprocessed", _class_means(data))]
    whitening = None
    if spectral := [step for step in data.transforms.preprocess if isinstance(step, SpectralStep)]:
        whitening = spectral[-1], (name_of(spectral[-1]), filters_of(spectral[-1], data.shape))
    figure = preview_figure(steps, means, data.classes, whitening)
    with written_whole(out) as partial:
        figure.savefig(partial, dpi=200)


def main(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    write_preview(configured_server(compose(overrides, config_dir), overrides), out)
    print(f"Wrote {out}")
