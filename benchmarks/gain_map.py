"""What ZCA gains over standardizing alone, by model and by the number of training images.

Each side gets its own learning rate, chosen on the first seed's validation accuracy. The runs on
all images are the longest, and take the rates of those on 10,000. The gain is in test accuracy,
paired by seed. Run again with the same folder, it skips the finished runs.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from io import StringIO
from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from whitelight import train
from whitelight.app.runs.folder import RunFolder
from whitelight.app.sweeps.results import Estimate

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# The rate at which the search starts, and the settings that make the model small.
MODELS: dict[str, tuple[float | None, list[str]]] = {
    "nearest_mean": (None, []),
    "linear": (1e-3, []),
    "mlp": (1e-3, []),
    "vit": (3e-3, ["model.width=32", "model.depth=3", "model.heads=2"]),
    "convnet": (0.03, ["model.width=32", "optimizer=sgd"]),
    "cnn": (0.1, ["model.stem=16", "model.widths=[16,32,64]"]),
}
EPOCHS = {"100": 40, "1000": 10, "10000": 2, "all": 1}  # by the number of training images
SIDES = ("standardize", "zca")


@dataclass
class Side:
    rate: float | None
    accuracies: list[float]  # on the test images, by seed


@dataclass
class Cell:
    model: str
    images: str
    plain: Side
    whitened: Side

    @property
    def gain(self) -> Estimate:
        return Estimate.of(np.subtract(self.whitened.accuracies, self.plain.accuracies))


def accuracies(folder: Path, overrides: Sequence[str]) -> tuple[float, float]:
    """Of one run, in percent: validation and test. A run that diverges scores 0."""
    # As a sweep of one job, since a sweep skips what has finished.
    where = ["-m", f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=run", "~hydra.callbacks.report"]
    command = ["train.py", *where, "experiment=study/gain_map", *overrides]
    with mock.patch.object(sys, "argv", command), redirect_stdout(StringIO()):
        train.main()
    run = RunFolder(folder / "run")
    if metrics := run.metrics():
        return 100 * metrics["val_accuracy"], 100 * metrics["test_accuracy"]
    if "Training diverged" not in (error := run.job().error):
        sys.exit(f"{folder}: {error}")
    return 0.0, 0.0


def best_rate(score: Callable[[float], float], start: float) -> float:
    """Climb along `RATES` from `start`, until neither neighbour scores higher."""
    place = RATES.index(start)
    neighbours = RATES[max(place - 1, 0) : place + 2]
    best = max([start, *neighbours], key=score)
    return start if best == start else best_rate(score, best)


def measure(model: str, images: str, preprocess: str, options: argparse.Namespace) -> Side:
    start, settings = MODELS[model]

    @cache
    def run(images: str, rate: float | None, seed: int) -> tuple[float, float]:
        overrides = [f"model={model}", *settings, f"preprocess={preprocess}", f"seed={seed}"]
        overrides.append(f"trainer.max_epochs={EPOCHS[images]}")
        if images != "all":
            overrides += [f"subset.count={images}", f"subset.seed={seed}"]
        if rate:
            overrides.append(f"optimizer.lr={rate}")
        folder = options.folder / model / images / preprocess / f"rate-{rate}-seed-{seed}"
        return accuracies(folder, [*overrides, *options.overrides])

    searched = "10000" if images == "all" else images
    rate = start and best_rate(lambda rate: run(searched, rate, 0)[0], start)
    return Side(rate, [run(images, rate, seed)[1] for seed in range(options.seeds)])


def table(cells: Sequence[Cell]) -> str:
    rows = [
        {
            "model": cell.model,
            "images": cell.images,
            "standardize": f"{np.mean(cell.plain.accuracies):.1f}",
            "zca": f"{np.mean(cell.whitened.accuracies):.1f}",
            "gain": f"{cell.gain.mean:+.1f} ± {cell.gain.interval:.1f}",
            "rates": f"{cell.plain.rate}, {cell.whitened.rate}" if cell.plain.rate else "",
        }
        for cell in cells
    ]
    return tabulate(rows, "keys", "github", disable_numparse=True)


def picture(cells: Sequence[Cell], models: Sequence[str], sizes: Sequence[str]) -> Figure:
    """`cells` are in rows, one for each model."""
    gains = np.reshape([cell.gain.mean for cell in cells], (len(models), len(sizes)))
    figure = Figure((2 + 1.5 * len(sizes), 1.2 + 0.62 * len(models)), layout="constrained")
    axes = figure.subplots()
    reach = 1.8 * max(np.abs(gains).max(), 1)  # so that black text shows on every colour
    axes.imshow(gains, "RdBu", vmin=-reach, vmax=reach, aspect="auto")
    for (row, column), cell in zip(np.ndindex(gains.shape), cells, strict=True):
        gain = cell.gain
        weight = "bold" if abs(gain.mean) > gain.interval else "normal"
        text = f"{gain.mean:+.1f} ± {gain.interval:.1f}".replace("-", "−")
        axes.text(column, row - 0.1, text, ha="center", va="center", weight=weight)
        means = " → ".join(f"{np.mean(s.accuracies):.1f}" for s in (cell.plain, cell.whitened))
        axes.text(column, row + 0.24, means, ha="center", va="center", size=8)
    axes.set_xticks(range(len(sizes)), [f"{int(n):,}" if n != "all" else n for n in sizes])
    axes.set_yticks(range(len(models)), models)
    axes.set_xlabel("training images")
    axes.set_title(
        "ZCA's gain over standardizing, in points of test accuracy\n"
        "(bold where the 95% interval excludes zero)",
        size=10,
    )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs, gains.md and gains.png")
    parser.add_argument("overrides", nargs="*", help="for every run, such as data=mnist")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--images", nargs="+", choices=EPOCHS, default=list(EPOCHS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    cells = []
    for model in options.models:
        for images in options.images:
            cell = Cell(model, images, *(measure(model, images, side, options) for side in SIDES))
            print(table([cell]).splitlines()[-1], flush=True)
            cells.append(cell)
    (options.folder / "gains.md").write_text(table(cells) + "\n", encoding="utf-8")
    picture(cells, options.models, options.images).savefig(options.folder / "gains.png", dpi=150)


if __name__ == "__main__":
    main()
