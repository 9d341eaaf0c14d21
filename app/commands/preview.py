"""A figure of what the steps do: to images, to the spectrum, and to each class's mean."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import torch
from torch import Tensor

from whitelight.datamodules import FittedStep
from whitelight.datamodules.loading.server import BatchServer
from whitelight.datamodules.storage.atomic import written_whole
from whitelight.datamodules.transforms.compiled import name_of
from whitelight.datamodules.transforms.draws import Draws
from whitelight.datamodules.transforms.pipeline import finish, start_chain
from whitelight.datamodules.transforms.registry import Step
from whitelight.datamodules.whitening.spectral import SpectralStep
from whitelight.models.networks import NearestMean

from ..build.data import configured_server
from ..config.settings import compose
from .preview_figure import COLUMNS, Row, filters_of, preview_figure


def _stretched(images: Tensor) -> Tensor:
    """Signed values for the eye: the mean is grey, and three deviations are black or white."""
    return (images - images.mean()) / (6 * images.std().clamp_min(1e-12)) + 0.5


def _step_rows(data: BatchServer, images: Tensor, labels: Tensor) -> Iterator[Row]:
    """The same images, with the same draws, after each step, and then taken back."""
    lists = data.transforms.in_order(augmented=True)
    start = start_chain(images.shape[1:], images.dtype, images.device)
    start.whitened = data.source.load().preprocessed

    def after(*prefix: list[Step]) -> tuple[Tensor, Tensor]:
        chain = finish(start.branch(), *prefix)
        values = chain(images, Draws([data.seed], labels, torch.arange(len(images))))
        return values, _stretched(values) if chain.whitened else values

    yield "original", after()[1]
    for number, steps in enumerate(lists):
        for end, step in enumerate(steps, 1):
            yield name_of(step), after(*lists[:number], steps[:end])[1]

    values, _ = after(*(lists if data.transforms.augment_first else lists[:1]))
    remaining = list(data.transforms.preprocess)
    while remaining and isinstance(last := remaining[-1], FittedStep):
        values = last.inverse(values)
        remaining.pop()
    if len(remaining) < len(data.transforms.preprocess):
        yield "reconstruction", _stretched(values) if remaining or start.whitened else values


def _class_means(data: BatchServer) -> Tensor:
    averager = NearestMean(data.shape, len(data.classes))
    averager.fit(data.batches("train", augment=False))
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
    train = data.source.load().splits["train"]
    chosen = _examples(train.labels)
    steps = list(_step_rows(data, train.images[chosen], train.labels[chosen]))
    means = [
        ("class mean", _class_means(BatchServer(data.source, val_size=data.val_size))),
        ("preprocessed", _class_means(data)),
    ]
    whitening = None
    if spectral := [step for step in data.transforms.preprocess if isinstance(step, SpectralStep)]:
        whitening = spectral[-1], (name_of(spectral[-1]), filters_of(spectral[-1], data.shape))
    figure = preview_figure(steps, means, data.classes, whitening)
    with written_whole(out) as partial:
        figure.savefig(partial, dpi=200)


def main(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    write_preview(configured_server(compose(overrides, config_dir), overrides), out)
    print(f"Wrote {out}")
