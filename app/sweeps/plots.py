"""The picture of a sweep: accuracy by setting, and learning curves."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .results import Variant, swept_keys


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _numeric_key(variants: Sequence[Variant]) -> str | None:
    """A key that is swept over numbers in the variants that have it: ε if there is one."""
    keys = []
    for key in swept_keys(variants):
        values = {variant.overrides[key] for variant in variants if key in variant.overrides}
        if len(values) > 1 and all(math.isfinite(_number(value)) for value in values):
            keys.append(key)
    return min(keys, key=lambda key: not key.endswith("eps"), default=None)


def _legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Labels are the user's text: a $ starts no formula, and a leading _ hides nothing."""
    legend = axes.legend(handles, ["x"] * len(labels), frameon=False, fontsize=7)
    for text, label in zip(legend.texts, labels, strict=True):
        text.set(text=label, parse_math=False)


def _percents(variant: Variant, metric: str) -> tuple[list[float], float, float]:
    estimate = variant.estimate(metric)
    return (
        [100 * v for v in variant.values(metric).values()],
        100 * estimate.mean,
        100 * estimate.interval,
    )


def _possible(limits: tuple[float, float]) -> tuple[float, float]:
    """An interval over few seeds may reach far past 0–100%."""
    return max(limits[0], -1), min(limits[1], 101)


def _draw_categories(axes: Axes, variants: Sequence[Variant], metric: str) -> None:
    for place, variant in enumerate(variants):
        points, mean, interval = _percents(variant, metric)
        rows = place + np.linspace(0.15, 0.4, len(points))  # so that tied seeds all show
        axes.plot(points, rows, "o", color=f"C{place}", alpha=0.45, ms=4)
        axes.errorbar(mean, place, xerr=interval, fmt="D", color=f"C{place}", capsize=3, ms=5)
    axes.set_yticks(range(len(variants)), [variant.label for variant in variants], parse_math=False)
    axes.set_ylim(len(variants) - 0.4, -0.6)


def _draw_curves(axes: Axes, variants: Sequence[Variant], metric: str, key: str) -> None:
    """A curve over `key` for each set of other overrides, and a level for a variant without it."""
    series, baselines = defaultdict(list), []
    for variant in variants:
        if key not in variant.overrides:
            baselines.append(variant)
            continue
        own = rf"(^| ){re.escape(f'{key}={variant.overrides[key]}')}(?= |$)"
        others = re.sub(own, "", variant.label).strip()
        series[others].append((_number(variant.overrides[key]), *_percents(variant, metric)))
    handles: list[Any] = []
    for number, entries in enumerate(series.values()):
        places, points, means, intervals = zip(*sorted(entries), strict=True)
        color = f"C{number}" if len(series) > 1 else "0.15"
        handles += [axes.errorbar(places, means, intervals, fmt="D-", color=color, capsize=3, ms=4)]
        for place, values in zip(places, points, strict=True):
            axes.plot([place] * len(values), values, "o", color=color, alpha=0.3, ms=3)
    for number, variant in enumerate(baselines, len(series)):
        _, mean, interval = _percents(variant, metric)
        handles.append(axes.axhline(mean, color=f"C{number}", linestyle="--"))
        if math.isfinite(interval):
            axes.axhspan(mean - interval, mean + interval, color=f"C{number}", alpha=0.12, lw=0)
    values = [entry[0] for entries in series.values() for entry in entries]
    least = min((value for value in values if value > 0), default=1)
    if key.endswith("eps") or max(values) >= 30 * least:
        axes.set_xscale("log") if min(values) > 0 else axes.set_xscale("symlog", linthresh=least)
    axes.set_xlabel(key, parse_math=False)
    if len(handles) > 1:
        _legend(axes, handles, [*series, *(variant.label for variant in baselines)])


def _draw_learning(axes: Axes, variants: Sequence[Variant], *, legend: bool) -> None:
    for number, variant in enumerate(variants):
        by_epoch = defaultdict(list)
        for metrics in variant.finished.values():
            for epoch, accuracy in metrics["val_curve"]:
                by_epoch[epoch].append(100 * accuracy)
        means = [np.mean(values) for values in by_epoch.values()]
        axes.plot(list(by_epoch), means, ".-", color=f"C{number}")
    axes.set(
        xlabel="epoch", ylabel="validation accuracy (%)", title="Learning curves, mean of seeds"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if legend and len(variants) <= 12:
        _legend(axes, axes.lines, [variant.label for variant in variants])


@rc_context({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
def plot_sweep(variants: Sequence[Variant], split: str) -> Figure:
    metric, key = f"{split}_accuracy", _numeric_key(variants)
    label = f"{'validation' if split == 'val' else split} accuracy (%)"
    learning = any(
        len(m["val_curve"]) > 1 for variant in variants for m in variant.finished.values()
    )
    height = 4 if key else min(max(3.2, 1 + 0.35 * len(variants)), 40)
    figure = Figure((11 if learning else 8, height), layout="constrained")
    first, *rest = figure.subplots(1, 1 + learning, squeeze=False)[0]
    if key:
        _draw_curves(first, variants, metric, key)
        first.set(ylabel=label, ylim=_possible(first.get_ylim()))
    else:
        _draw_categories(first, variants, metric)
        first.set(xlabel=label, xlim=_possible(first.get_xlim()))
    first.set_title("Each seed, and the mean with its 95% interval")
    for axes in rest:
        _draw_learning(axes, variants, legend=bool(key))
    return figure
