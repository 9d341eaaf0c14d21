"""Rebuild a sweep's table and plot."""

from pathlib import Path

from ..sweeps.report import write_report


def main(folders: list[Path], output: Path | None) -> None:
    write_report(folders, output or folders[0])
