"""The picture of a sweep: accuracy by setting, and learning curves."""

import math
from collections import defaultdict
from collections.abc import Sequence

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


def _numeric_key(settings: Sequence[Variant]) -> str | None:
    """A swept key whose values are all numbers: ε if there is one."""
    keys = [
        key
        for key in swept_keys(settings)
        if all(math.isfinite(_number(setting.overrides.get(key))) for setting in settings)
    ]
    return min(keys, key=lambda key: not key.endswith("eps"), default=None)


def _percents(setting: Variant, metric: str) -> tuple[list[float], float, float]:
    estimate = setting.estimate(metric)
    return (
        [100 * v for v in setting.values(metric).values()],
        100 * estimate.mean,
        100 * estimate.interval,
    )


def _possible(limits: tuple[float, float]) -> tuple[float, float]:
    """An interval over few seeds may reach far past 0–100%."""
    return max(limits[0], -1), min(limits[1], 101)


def _draw_categories(axes: Axes, settings: Sequence[Variant], metric: str) -> None:
    for place, setting in enumerate(settings):
        points, mean, interval = _percents(setting, metric)
        rows = place + np.linspace(0.15, 0.4, len(points))  # so that tied seeds all show
        axes.plot(points, rows, "o", color=f"C{place}", alpha=0.45, ms=4)
        axes.errorbar(mean, place, xerr=interval, fmt="D", color=f"C{place}", capsize=3, ms=5)
    axes.set_yticks(range(len(settings)), [setting.label for setting in settings])
    axes.set_ylim(len(settings) - 0.4, -0.6)


def _draw_curves(axes: Axes, settings: Sequence[Variant], metric: str, key: str) -> None:
    series = defaultdict(list)
    for setting in settings:
        others = setting.label.replace(f"{key}={setting.overrides[key]}", "").strip()
        series[others].append((_number(setting.overrides[key]), *_percents(setting, metric)))
    for number, (name, entries) in enumerate(series.items()):
        places, points, means, intervals = zip(*sorted(entries), strict=True)
        color = f"C{number}" if len(series) > 1 else "0.15"
        axes.errorbar(places, means, intervals, fmt="D-", color=color, capsize=3, ms=4, label=name)
        for place, values in zip(places, points, strict=True):
            axes.plot([place] * len(values), values, "o", color=color, alpha=0.3, ms=3)
    values = [_number(setting.overrides[key]) for setting in settings]
    least = min((value for value in values if value > 0), default=1)
    if key.endswith("eps") or max(values) >= 30 * least:
        axes.set_xscale("log") if min(values) > 0 else axes.set_xscale("symlog", linthresh=least)
    axes.set_xlabel(key)
    if len(series) > 1:
        axes.legend(frameon=False, fontsize=8)


def _draw_learning(axes: Axes, settings: Sequence[Variant], *, legend: bool) -> None:
    for number, setting in enumerate(settings):
        by_epoch = defaultdict(list)
        for metrics in setting.finished.values():
            for epoch, accuracy in metrics["val_curve"]:
                by_epoch[epoch].append(100 * accuracy)
        means = [np.mean(values) for values in by_epoch.values()]
        axes.plot(list(by_epoch), means, ".-", color=f"C{number}", label=setting.label)
    axes.set(
        xlabel="epoch", ylabel="validation accuracy (%)", title="Learning curves, mean of seeds"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if legend and len(settings) <= 12:
        axes.legend(frameon=False, fontsize=7)


@rc_context({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
def plot_sweep(settings: Sequence[Variant], split: str) -> Figure:
    metric, key = f"{split}_accuracy", _numeric_key(settings)
    label = f"{'validation' if split == 'val' else split} accuracy (%)"
    learning = any(
        len(m["val_curve"]) > 1 for setting in settings for m in setting.finished.values()
    )
    height = 4 if key else min(max(3.2, 1 + 0.35 * len(settings)), 40)
    figure = Figure((11 if learning else 8, height), layout="constrained")
    first, *rest = figure.subplots(1, 1 + learning, squeeze=False)[0]
    if key:
        _draw_curves(first, settings, metric, key)
        first.set(ylabel=label, ylim=_possible(first.get_ylim()))
    else:
        _draw_categories(first, settings, metric)
        first.set(xlabel=label, xlim=_possible(first.get_xlim()))
    first.set_title("Each seed, and the mean with its 95% interval")
    for axes in rest:
        _draw_learning(axes, settings, legend=bool(key))
    # Settings are the user's text, in which a $ starts no formula.
    legends = [legend for axes in figure.axes if (legend := axes.get_legend())]
    ticks = [] if key else first.get_yticklabels()
    for text in [*ticks, *(text for legend in legends for text in legend.texts)]:
        text.set_parse_math(False)
    return figure
