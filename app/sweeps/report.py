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

from ..startup import printable
from .plots import plot_sweep
from .results import Estimate, Variant, read_variants

SPLITS = {"val": "validation", "test": "test"}


def _verdict(variant: Variant, first: Variant, metric: str) -> str:
    if not variant.finished:
        return "no result"
    if variant is first:
        return "baseline"
    if variant.read_other_data_than(first):
        return "other data than the baseline's"
    difference = variant.difference(first, metric)
    if difference.count < 2:
        return "too few seeds to tell from noise"
    if abs(difference.mean) <= difference.interval:
        return "can't be told from noise"
    return "better" if difference.mean > 0 else "worse"


def _problems(variant: Variant) -> str:
    return ", ".join(f"{n} {kind}" for kind, n in Counter(p[0] for p in variant.problems).items())


def _percent(estimate: Estimate, sign: str = "") -> str:
    if not estimate.count:
        return ""
    interval = f" ± {100 * estimate.interval:.2f}" if estimate.count > 1 else ""
    return f"{100 * estimate.mean:{sign}.2f}{interval}"


def _readable_row(variant: Variant, first: Variant, splits: list[str], unit: str) -> dict[str, str]:
    row = {"setting": variant.label, unit: str(len(variant.finished))}
    for split in splits:
        difference = variant.difference(first, f"{split}_accuracy")
        row[f"{SPLITS[split]} %"] = _percent(variant.estimate(f"{split}_accuracy"))
        row[f"Δ {SPLITS[split]}"] = "" if variant is first else _percent(difference, "+")
    row["seconds"] = f"{variant.estimate('seconds').mean:.1f}" if variant.finished else ""
    verdict = _verdict(variant, first, f"{splits[0]}_accuracy")
    return row | {"verdict": "; ".join(filter(None, [verdict, _problems(variant)]))}


def _csv_row(variant: Variant, first: Variant, splits: list[str]) -> dict[str, Any]:
    # A spreadsheet would run a cell that starts like a formula.
    label = re.sub(r"^(?=[=+\-@\t\r])", "'", variant.label)
    row: dict[str, Any] = {"setting": label, "count": len(variant.finished)}
    for metric in ("val_accuracy", "test_accuracy"):
        estimates = {"": variant.estimate(metric), "_difference": variant.difference(first, metric)}
        for suffix, estimate in estimates.items():
            row |= {metric + suffix: estimate.mean, f"{metric}{suffix}_ci95": estimate.interval}
    row |= {"seconds": variant.estimate("seconds").mean}
    row |= {
        "verdict": _verdict(variant, first, f"{splits[0]}_accuracy"),
        "problems": _problems(variant),
    }
    return {key: "" if isinstance(v, float) and math.isnan(v) else v for key, v in row.items()}


def _as_markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def write_report(folders: Sequence[Path], output: Path) -> bool:
    """Write the three files, then print the table. Returns whether every job has finished."""
    variants = read_variants(folders)
    first = next((variant for variant in variants if variant.finished), variants[0])
    splits = [s for s in SPLITS if any(x.values(f"{s}_accuracy") for x in variants)] or ["val"]
    # Never on test accuracy: choosing by it would flatter it.
    ranked = sorted(
        variants, key=lambda s: -s.estimate("val_accuracy").mean if s.values("val_accuracy") else 1
    )
    order = (
        "Ranked on validation accuracy" if "val" in splits else "Not ranked: no validation split"
    )
    folded = any(fold is not None for variant in variants for _, fold, _ in variant.finished)
    unit, repeat = ("runs", "seed and fold") if folded else ("seeds", "seed")
    notes = [
        f"{order}. ± is a 95% interval over {unit}; Δ is against the baseline, paired by {repeat}."
    ]
    if changed := [v.label for v in variants if v.read_other_data_than(first)]:
        notes.append(
            f"The data changed between the baseline and {'; '.join(changed)}. "
            "Run the sweep again, with all its settings, to compare them."
        )
    problems = [problem for variant in variants for problem in variant.problems]
    notes += [printable(f"{kind}: {path.name}: {why}") for kind, path, why in problems]

    rows = [_readable_row(variant, first, splits, unit) for variant in ranked]
    escaped = [{key: _as_markdown_text(cell) for key, cell in row.items()} for row in rows]
    parts = [
        tabulate(escaped, "keys", "github", disable_numparse=True),
        *map(_as_markdown_text, notes),
    ]
    write_text(output / "summary.md", "\n\n".join([*parts, "![The plot](summary.png)\n"]))
    records, table = [_csv_row(variant, first, splits) for variant in ranked], io.StringIO()
    writer = csv.DictWriter(table, records[0])
    writer.writeheader()
    writer.writerows(records)
    write_text(output / "summary.csv", table.getvalue())
    with written_whole(output / "summary.png") as partial:
        plot_sweep(variants, splits[0]).savefig(partial, dpi=150)
    print("", tabulate(rows, "keys", disable_numparse=True), "", *notes, sep="\n")
    print(f"The report is in {output}")
    return not any(variant.problems for variant in variants)
