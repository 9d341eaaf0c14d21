"""A sweep's answer: a table in the terminal, `summary.csv`, `summary.md` and `summary.png`."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from whitelight.datamodules.storage import write_text, written_whole

from .plots import plot_sweep
from .results import Estimate, Variant, read_variants

SPLITS = {"val": "validation", "test": "test"}


def _verdict(setting: Variant, first: Variant, metric: str) -> str:
    if not setting.finished:
        return "no result"
    if setting is first:
        return "baseline"
    difference = setting.difference(first, metric)
    if difference.count < 2:
        return "too few seeds to tell from noise"
    if abs(difference.mean) <= difference.interval:
        return "can't be told from noise"
    return "better" if difference.mean > 0 else "worse"


def _problems(setting: Variant) -> str:
    return ", ".join(f"{n} {kind}" for kind, n in Counter(p[0] for p in setting.problems).items())


def _percent(estimate: Estimate, sign: str = "") -> str:
    if not estimate.count:
        return ""
    interval = f" ± {100 * estimate.interval:.2f}" if estimate.count > 1 else ""
    return f"{100 * estimate.mean:{sign}.2f}{interval}"


def _readable_row(setting: Variant, first: Variant, splits: list[str]) -> dict[str, str]:
    row = {"setting": setting.label, "seeds": str(len(setting.finished))}
    for split in splits:
        difference = setting.difference(first, f"{split}_accuracy")
        row[f"{SPLITS[split]} %"] = _percent(setting.estimate(f"{split}_accuracy"))
        row[f"Δ {SPLITS[split]}"] = "" if setting is first else _percent(difference, "+")
    row["seconds"] = f"{setting.estimate('seconds').mean:.1f}" if setting.finished else ""
    verdict = _verdict(setting, first, f"{splits[0]}_accuracy")
    return row | {"verdict": "; ".join(filter(None, [verdict, _problems(setting)]))}


def _csv_row(setting: Variant, first: Variant, splits: list[str]) -> dict[str, Any]:
    # A spreadsheet would run a cell that starts like a formula.
    label = re.sub(r"^(?=[=+\-@\t\r])", "'", setting.label)
    row: dict[str, Any] = {"setting": label, "count": len(setting.finished)}
    for metric in ("val_accuracy", "test_accuracy"):
        estimates = {"": setting.estimate(metric), "_difference": setting.difference(first, metric)}
        for suffix, estimate in estimates.items():
            row |= {metric + suffix: estimate.mean, f"{metric}{suffix}_ci95": estimate.interval}
    row |= {"seconds": setting.estimate("seconds").mean}
    row |= {
        "verdict": _verdict(setting, first, f"{splits[0]}_accuracy"),
        "problems": _problems(setting),
    }
    return {key: "" if isinstance(v, float) and math.isnan(v) else v for key, v in row.items()}


def _as_markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def write_report(folders: Sequence[Path], output: Path) -> bool:
    """Print the table and write the three files. Returns whether every job has finished."""
    settings = read_variants(folders)
    first = next((setting for setting in settings if setting.finished), settings[0])
    splits = [s for s in SPLITS if any(x.values(f"{s}_accuracy") for x in settings)] or ["val"]
    # Never on test accuracy: choosing by it would flatter it.
    ranked = sorted(
        settings, key=lambda s: -s.estimate("val_accuracy").mean if s.values("val_accuracy") else 1
    )
    order = (
        "Ranked on validation accuracy" if "val" in splits else "Not ranked: no validation split"
    )
    notes = [f"{order}. ± is a 95% interval over seeds; Δ is against the baseline, paired by seed."]
    notes += [f"{kind}: {path.name}: {why}" for s in settings for kind, path, why in s.problems]

    rows = [_readable_row(setting, first, splits) for setting in ranked]
    print("", tabulate(rows, "keys", disable_numparse=True), "", *notes, sep="\n")
    escaped = [{key: _as_markdown_text(cell) for key, cell in row.items()} for row in rows]
    parts = [
        tabulate(escaped, "keys", "github", disable_numparse=True),
        *map(_as_markdown_text, notes),
    ]
    write_text(output / "summary.md", "\n\n".join([*parts, "![The plot](summary.png)\n"]))
    records, table = [_csv_row(setting, first, splits) for setting in ranked], io.StringIO()
    writer = csv.DictWriter(table, records[0])
    writer.writeheader()
    writer.writerows(records)
    write_text(output / "summary.csv", table.getvalue())
    with written_whole(output / "summary.png") as partial:
        plot_sweep(settings, splits[0]).savefig(partial, dpi=150)
    print(f"The report is in {output}")
    return not any(setting.problems for setting in settings)
