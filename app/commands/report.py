"""Rebuild a sweep's table and plot."""

from pathlib import Path

from ..sweeps.report import write_report


def main(folders: list[Path], output: Path | None) -> None:
    """
    Args:
        folders: the folders of sweeps or runs
        output: the folder for the report; by default the first one
    """
    write_report(folders, output or folders[0])
