"""The picture of a finished run: curves, confusions, each class's accuracy, and mistakes.

Every run draws it, so its parts are placed by hand: a layout engine takes three times as long.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox
from torch import Tensor

from whitelight.datamodules.storage import written_whole
from whitelight.models import Predictions

Curves = Mapping[str, Sequence[Sequence[float]]]  # for each split, pairs of epochs done and a value

MISTAKES_IN_A_ROW = 12
MOST_NAMED = 100  # of more classes, the least accurate ones are shown
MOST_COUNTED = 16  # the cells of a larger confusion matrix have no room for numbers
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # class names are the user's text, in which a $ starts no formula
}


class Page:
    """A figure that is filled from the top, and is as high as its contents. All is in inches."""

    def __init__(self, width: float) -> None:
        self.figure, self.width, self.used = Figure((width, 1), dpi=110), width, 0.0

    def axes(self, left: float, width: float, height: float) -> Axes:
        """New axes whose top is at `used`."""
        figure, top, axes = self.figure, self.used, self.figure.add_axes((0, 0, 1, 1))

        def locate(*_: object) -> Bbox:  # it is called once the figure has its height
            box = Bbox.from_bounds(left, figure.get_figheight() - top - height, width, height)
            to_figure = figure.dpi_scale_trans - figure.transFigure
            return TransformedBbox(box, to_figure).frozen()

        axes.set_axes_locator(locate)
        return axes

    def save(self, file: Path, title: str) -> None:
        self.figure.set_figheight(self.used)
        self.figure.suptitle(title, y=1 - 0.1 / self.used, size=12, weight="bold")
        with written_whole(file) as partial, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box
            self.figure.savefig(partial, format="png", pil_kwargs={"compress_level": 3})


def _short(name: str, width: int) -> str:
    name = " ".join(name.split())
    return name if len(name) <= width else f"{name[: width - 1]}…"


def _draw_curves(page: Page, panels: Mapping[str, Curves]) -> None:
    width = page.width / len(panels)
    for place, (title, curves) in enumerate(panels.items()):
        axes = page.axes(place * width + 0.7, width - 1, 1.9)
        for split, curve in curves.items():
            if curve:
                color = "C0" if split == "training" else "C1"
                axes.plot(*np.transpose(curve), ".-", color=color, label=split)
        axes.set_title(title, y=1)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.legend(frameon=False)
    page.used += 2.8


def _draw_classes(page: Page, predictions: Predictions, classes: Sequence[str]) -> None:
    """The confusion matrix, and beside each of its rows that class's accuracy."""
    known = predictions.labelled()
    accuracies = 100 * known.class_accuracies(len(classes)).numpy()
    shown = np.sort(accuracies.argsort(kind="stable")[:MOST_NAMED])
    truth, said = (labels.numpy()[:, None] == shown for labels in (known.labels, known.classes))
    counts = truth.T.astype(np.float32) @ said  # (shown, shown)
    shares = 100 * counts / truth.sum(0).clip(1)[:, None]

    names, size = [_short(classes[label], 22) for label in shown], 9 if len(shown) <= 40 else 7
    margin = 0.3 + 0.75 * size / 72 * max(map(len, names))  # a wide letter is 0.75 of its size
    height, width = 2.8 + 0.095 * len(shown), page.width - margin - 3.6
    matrix, bars = page.axes(margin, width, height), page.axes(page.width - 2.6, 2.4, height)
    # The square root keeps rare confusions visible beside the diagonal.
    cells = matrix.pcolormesh(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100))
    scale = page.axes(margin + width + 0.1, 0.12, height)
    page.figure.colorbar(cells, scale, label="% of the true class", ticks=[0, 1, 10, 25, 50, 100])
    page.used += height + margin + 0.3

    part = f", for the {len(shown)} least accurate" if len(shown) < len(classes) else ""
    matrix.set_title(f"True classes in rows, predicted ones in columns{part}", y=1)
    bars.set_title("Accuracy (%)", y=1)
    middles, lengths = np.arange(len(shown)) + 0.5, np.nan_to_num(accuracies[shown])
    bars.barh(middles, lengths, color="C0")
    for axes, right in ((matrix, len(shown)), (bars, 115)):
        axes.set(xlim=(0, right), ylim=(len(shown), 0), xticks=[], yticks=[])
    for middle, name, accuracy in zip(middles, names, accuracies[shown], strict=True):
        matrix.text(0, middle, f"{name} ", ha="right", va="center", size=size)
        matrix.text(middle, len(shown), f"{name} ", ha="center", va="top", rotation=90, size=size)
        text = "no images" if np.isnan(accuracy) else f"{accuracy:.1f}"
        bars.text(np.nan_to_num(accuracy) + 1, middle, text, va="center", size=size)
    for row, column in np.argwhere(counts) if len(shown) <= MOST_COUNTED else ():
        color, count = "white" if shares[row, column] > 40 else "black", int(counts[row, column])
        matrix.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=color)


def _as_picture(image: Tensor) -> np.ndarray:
    """(H, W, 3) in 0–1. Other than three channels are averaged to grey."""
    pixels = image.float() if image.is_floating_point() else image / 255
    if pixels.min() < 0 or pixels.max() > 1:  # the source is whitened already
        pixels = (pixels - pixels.min()) / (pixels.max() - pixels.min() + 1e-12)
    colour = pixels if len(pixels) == 3 else pixels.mean(0).expand(3, -1, -1)
    return colour.permute(1, 2, 0).numpy()


def _draw_mistakes(
    page: Page, mistakes: Predictions, images: Tensor, classes: Sequence[str]
) -> None:
    """Each has a cell that is 1 wide and 1.5 high, with its caption above it."""
    height, cell = 1.5 * math.ceil(len(images) / MISTAKES_IN_A_ROW), page.width / MISTAKES_IN_A_ROW
    axes = page.axes(0, page.width, height * cell)
    page.used += height * cell
    half_height, half_width = 0.46 * np.array(images.shape[2:]) / max(images.shape[2:])
    for place, image in enumerate(images):
        row, column = divmod(place, MISTAKES_IN_A_ROW)
        x, top = column + 0.5, 1.5 * row + 0.5
        extent = (x - half_width, x + half_width, top + 2 * half_height, top)
        axes.imshow(_as_picture(image), extent=extent)
        true, said = (int(labels[place]) for labels in (mistakes.labels, mistakes.classes))
        caption = f"{_short(classes[true], 14)}\n→ {_short(classes[said], 12)}"
        confidence = f"{mistakes.confidences[place]:.0%}"
        axes.text(x, top - 0.02, f"{caption}\n{confidence}", ha="center", va="bottom", size=8)
    axes.set_title("The most confident mistakes: true class → predicted class", y=1)
    axes.set(xlim=(0, MISTAKES_IN_A_ROW), ylim=(height, 0))
    axes.set_axis_off()


@rc_context(STYLE)
def write_figure(
    file: Path,
    title: str,
    classes: Sequence[str],
    curves: Mapping[str, Curves],
    predictions: Predictions | None,
    images_at: Callable[[Tensor], Tensor],
) -> None:
    """Write a PNG with those of the panels for which there is something to show.

    Args:
        curves: By their panel's title.
        predictions: Those of one split, if any has labels.
        images_at: Gives that split's images (N, C, H, W) at the given places.
    """
    page = Page(width=12 if len(classes) <= 40 else 18)
    page.used = 0.7  # by the titles
    if panels := {name: splits for name, splits in curves.items() if any(splits.values())}:
        _draw_curves(page, panels)
    if predictions is not None:
        _draw_classes(page, predictions, classes)
        if len(places := predictions.mistakes()[: 2 * MISTAKES_IN_A_ROW]):
            _draw_mistakes(page, predictions.select(places), images_at(places), classes)
    page.save(file, title)
