"""A figure of what the steps do: to images, to the spectrum, and to each class's mean."""

from collections.abc import Iterator
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from torch import Tensor

from whitelight.datamodules import PCA, FittedStep, ImageDataModule
from whitelight.datamodules.files import written_whole
from whitelight.datamodules.steps.spectral import SpectralStep
from whitelight.datamodules.transforms.chain import name_of
from whitelight.datamodules.transforms.draws import Draws
from whitelight.datamodules.transforms.pipeline import finish, start_chain
from whitelight.models.networks import NearestMean

COLUMNS = 10
Row = tuple[str, Tensor]  # a label, and images in 0–1


def _stretched(images: Tensor) -> Tensor:
    """Signed values for the eye: the mean is grey, and three deviations are black or white."""
    return (images - images.mean()) / (6 * images.std().clamp_min(1e-12)) + 0.5


def _step_rows(data: ImageDataModule, images: Tensor, labels: Tensor) -> Iterator[Row]:
    """The same images, with the same draws, after each step, and then taken back."""
    lists = data.recipe.lists(augmented=True)
    start = start_chain(images.shape[1:], images.dtype, images.device)
    start.whitened = data.source.load().preprocessed

    def after(*prefix: list) -> tuple[Tensor, Tensor]:  # type: ignore[type-arg]
        chain = finish(start.branch(), *prefix)
        values = chain(images, Draws([data.seed], labels, torch.arange(len(images))))
        return values, _stretched(values) if chain.whitened else values

    yield "original", after()[1]
    for number, steps in enumerate(lists):
        for end, step in enumerate(steps, 1):
            yield name_of(step), after(*lists[:number], steps[:end])[1]

    values, remaining = (
        after(*lists[: 2 if data.recipe.augment_first else 1])[0],
        list(data.recipe.preprocess),
    )
    while remaining and isinstance(last := remaining[-1], FittedStep):
        values = last.inverse(values)
        remaining.pop()
    if len(remaining) < len(data.recipe.preprocess):
        yield "reconstruction", _stretched(values) if remaining or start.whitened else values


def _mean_rows(data: ImageDataModule, raw: ImageDataModule) -> Iterator[Row]:
    for label, module in (("class mean", raw), ("preprocessed", data)):
        averager = NearestMean(module.shape, len(module.classes))
        averager.fit(module.batches("train", augment=False))
        means = averager.means[:COLUMNS].view(-1, *module.shape)
        yield (
            label,
            means if module is raw and not raw.source.load().preprocessed else _stretched(means),
        )


def _filters(step: SpectralStep, shape: tuple[int, ...]) -> Tensor:
    """PCA's first directions; else the responses to one pixel, cut out around it."""
    if isinstance(step, PCA):
        filters = step.eigenvectors.T[:COLUMNS].reshape(-1, *step.mean.shape)
    else:
        channels, height, width = shape = shape if step.any_size else tuple(step.mean.shape)
        side = min(7, height, width)
        windows = []
        for number in range(COLUMNS):
            share = number / (COLUMNS - 1)
            top, left = round(share * (height - side)), round(share * (width - side))
            image = step.mean.expand(shape).float().clone()
            image[number % channels, top + side // 2, left + side // 2] += 1
            windows.append(step(image[None])[0, :, top : top + side, left : left + side])
        filters = torch.stack(windows)
    # The root keeps the faint surround visible beside the peak.
    filters = filters / filters.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)
    return (filters if isinstance(step, PCA) else filters.sign() * filters.abs().sqrt()) / 2 + 0.5


def _draw_rows(
    panel: SubFigure, title: str, rows: list[Row], names: list[str] | None = None
) -> None:
    panel.suptitle(title, x=0.01, ha="left", weight="bold", size=10)
    grid = panel.subplots(len(rows), COLUMNS + 1, squeeze=False, width_ratios=[2.2] + [1] * COLUMNS)
    for axes in grid.flat:
        axes.set_axis_off()
    for line, (label, images) in zip(grid, rows, strict=True):
        line[0].text(
            1, 0.5, label, ha="right", va="center", size=8.5, parse_math=False, in_layout=False
        )
        for axes, image in zip(line[1:], images.clamp(0, 1), strict=False):
            strip = image.shape[1:] == (1, 1)  # PCA's top components
            picture = (
                image.view(1, -1)
                if strip
                else image[:3].permute(1, 2, 0)
                if len(image) >= 3
                else image[0]
            )
            axes.imshow(
                picture.numpy(),
                "gray",
                vmin=0,
                vmax=1,
                interpolation="nearest",
                aspect="auto" if strip else None,
            )
    for axes, name in zip(grid[0, 1:], names or [], strict=False):
        axes.set_title(name[:12], size=7.5, pad=3, parse_math=False)


def _draw_spectrum(axes: Axes, step: SpectralStep) -> None:
    variances, order = step.eigenvalues.sort(descending=True)
    whitened = variances * step.gains()[order] ** 2
    shown = variances > 1e-12 * variances[0]
    ranks = torch.arange(1, len(variances) + 1)[shown].numpy()
    axes.loglog(ranks, variances[shown].numpy(), color="#1f5fa8", label="before whitening")
    axes.loglog(ranks, whitened[shown].numpy(), color="#d9730d", label="after")
    if (epsilon := float(step.epsilon)) > 0:
        axes.axhline(epsilon, color="0.3", linestyle="--", linewidth=1, label=f"ε = {epsilon:.2g}")
    axes.set_xlabel("principal direction", size=8.5)
    axes.set_ylabel("variance", size=8.5)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8.5, loc="center left", bbox_to_anchor=(1, 0.5))


@torch.no_grad()
def write_preview(data: ImageDataModule, out: Path) -> None:
    data.setup()
    train = data.source.load().splits["train"]
    # The first image of each class, then the second, until the row is full.
    by_class = [
        (train.labels == label).nonzero()[:COLUMNS, 0].tolist()
        for label in range(len(data.classes))
    ]
    ranked = sorted(
        (place, label, row) for label, rows in enumerate(by_class) for place, row in enumerate(rows)
    )
    chosen = [row for *_, row in ranked[:COLUMNS]]
    steps = list(_step_rows(data, train.images[chosen], train.labels[chosen]))
    means = list(_mean_rows(data, ImageDataModule(data.source, val_size=data.val_size)))
    spectral = [step for step in data.recipe.preprocess if isinstance(step, SpectralStep)][-1:]

    heights = [len(steps) + 0.4, len(means) + 0.65, *[1.4, 3.2] * len(spectral)]
    figure = Figure(figsize=(8.5, 0.71 * sum(heights)), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.015, wspace=0, hspace=0)  # type: ignore[union-attr, call-arg]
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights, hspace=0.03)[
        :, 0
    ]
    _draw_rows(panels[0], "Training images after each step", steps)
    _draw_rows(panels[1], "Each class's mean image", means, data.classes)
    for step in spectral:
        _draw_rows(panels[2], "Whitening filters", [(name_of(step), _filters(step, data.shape))])
        panels[3].suptitle("Eigenvalue spectrum", x=0.01, ha="left", weight="bold", size=10)
        grid = panels[3].add_gridspec(1, 2, width_ratios=[1, 6])
        _draw_spectrum(panels[3].add_subplot(grid[1]), step)
    with written_whole(out) as partial:
        figure.savefig(partial, dpi=200, bbox_inches="tight")
