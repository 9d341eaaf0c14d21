"""The preview's figure: rows of small pictures, and a spectrum."""

from functools import partial

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from torch import Tensor

from whitelight.datamodules import PCA
from whitelight.datamodules.whitening import SpectralStep

COLUMNS = 10
Row = tuple[str, Tensor]  # a label, and images in 0–1


def filters_of(step: SpectralStep, shape: tuple[int, ...]) -> Tensor:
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
            windows.append(step(image)[:, top : top + side, left : left + side])
        filters = torch.stack(windows)
    # The root keeps the faint surround visible beside the peak.
    filters = filters / filters.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)
    return (filters if isinstance(step, PCA) else filters.sign() * filters.abs().sqrt()) / 2 + 0.5


def _title(panel: SubFigure, text: str) -> None:
    panel.suptitle(text, x=0.01, ha="left", weight="bold", size=10)


def _draw_image(axes: Axes, image: Tensor, column: int, row: int) -> None:
    """Centred in its unit square."""
    picture = image[:3].permute(1, 2, 0) if len(image) >= 3 else image[0]
    across, down = (0.48 * side / max(image.shape[1:]) for side in image.shape[:0:-1])
    if image.shape[1:] == (1, 1):  # PCA's top components, as a strip
        picture = image.view(1, -1)
    extent = column - across, column + across, row + down, row - down
    axes.imshow(picture.numpy(), "gray", vmin=0, vmax=1, interpolation="nearest", extent=extent)


def _draw_rows(panel: SubFigure, title: str, rows: list[Row], headings: list[str]) -> None:
    _title(panel, title)
    axes = panel.add_subplot()  # one for all pictures, since laying out a hundred takes seconds
    write = partial(axes.text, parse_math=False, in_layout=False)
    for row, (label, images) in enumerate(rows):
        write(-0.55, row, label, ha="right", va="center", size=8.5)
        for column, image in enumerate(images.clamp(0, 1)):
            _draw_image(axes, image, column, row)
    for column, heading in enumerate(headings[:COLUMNS]):
        short = heading if len(heading) <= 12 else f"{heading[:11]}…"
        write(column, -0.52, short, ha="center", va="bottom", size=7.5)
    axes.set(xlim=(-2.7, COLUMNS - 0.5), ylim=(len(rows) - 0.5, -0.75 if headings else -0.5))
    axes.set_axis_off()


def _draw_spectrum(panel: SubFigure, step: SpectralStep) -> None:
    _title(panel, "Eigenvalue spectrum")
    axes = panel.add_subplot(panel.add_gridspec(1, 2, width_ratios=[1, 6])[1])
    variances, order = step.eigenvalues.sort(descending=True)
    whitened = variances * step.gains()[order] ** 2
    shown = variances > 1e-12 * variances[0]
    ranks = torch.arange(1, len(variances) + 1)[shown].numpy()
    axes.loglog(ranks, variances[shown].numpy(), color="#1f5fa8", label="before whitening")
    axes.loglog(ranks, whitened[shown].numpy(), color="#d9730d", label="after")
    if (epsilon := float(step.epsilon)) > 0:
        share = f" ({step.eps_in_use:g} × the mean)" if step.relative else ""
        axes.axhline(epsilon, color="0.3", linestyle="--", lw=1, label=f"ε = {epsilon:.3g}{share}")
    axes.set_xlabel("principal direction", size=8.5)
    axes.set_ylabel("variance", size=8.5)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8.5, loc="center left", bbox_to_anchor=(1, 0.5))


def preview_figure(
    steps: list[Row],
    means: list[Row],
    classes: list[str],
    whitening: tuple[SpectralStep, Row] | None,
) -> Figure:
    """`whitening` is the last step that has a spectrum, and its filters."""
    heights = [len(steps) + 0.4, len(means) + 0.65, *([1.4, 3.2] if whitening else [])]
    inside = 0.01, 0.01, 0.98, 0.98
    layout = ConstrainedLayoutEngine(w_pad=0.01, h_pad=0.015, wspace=0, hspace=0, rect=inside)
    figure = Figure(figsize=(8.5, 0.71 * sum(heights)), layout=layout)
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights, hspace=0.03).flat
    _draw_rows(panels[0], "Training images after each step", steps, [])
    _draw_rows(panels[1], "Each class's mean image", means, classes)
    if whitening:
        step, filters = whitening
        _draw_rows(panels[2], "Whitening filters", [filters], [])
        _draw_spectrum(panels[3], step)
    return figure
