"""The `whitelight` command's arguments. What runs them is imported late, to keep --help quick."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .startup import import_quickly

ARGUMENTS: dict[str, dict[str, Any]] = {
    "out": {"type": Path, "help": "the file to write"},
    "run": {"type": Path, "help": "a run's folder, or its checkpoint"},
    "images": {"type": Path, "nargs": "+", "help": "image files, or folders of them"},
    "folders": {"type": Path, "nargs": "+", "help": "the folders of sweeps or runs"},
    "overrides": {"nargs": "*", "help": "settings as for train.py, such as data=mnist"},
    "action": {"choices": ["list", "clear"], "nargs": "?", "default": "list"},
    "--force": {"action": "store_true", "help": "overwrite a file that exists"},
    "--trust": {"action": "store_true", "help": "build any class that the checkpoint names"},
    "--config-dir": {"type": Path, "help": "a folder with config groups of your own"},
    "--data-dir": {"type": Path, "help": "where the data is now, if it has moved"},
    "--cache-dir": {"type": Path, "help": "by default WHITELIGHT_CACHE, or the user's cache"},
    "--output": {"type": Path, "help": "the folder for the report; by default the first one"},
}
PIPELINE = "overrides --config-dir"
COMMANDS = {
    "preview": ("draw what each step does to the images", f"out --force {PIPELINE}"),
    "export-data": ("write the whitened splits", f"out --force {PIPELINE}"),
    "export-stats": ("write the mean and matrix", f"out --force {PIPELINE}"),
    "export-model": ("write preprocessing and network as one", "run out --force --trust"),
    "test": ("evaluate a run again", "run --data-dir --cache-dir --trust"),
    "predict": ("classify image files", "run images --trust"),
    "formats": ("time a model in both memory formats", PIPELINE),
    "report": ("rebuild a sweep's table and plot", "folders --output"),
    "cache": ("list or clear the cache", "action --cache-dir"),
}
# Known here, so that a wrong one is refused before the imports.
SUFFIXES = {
    "preview": (".png", ".pdf", ".svg"),
    "export-data": (".npz",),
    "export-stats": (".safetensors", ".npz", ".mat"),
    "export-model": (".pt2", ".onnx"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("whitelight", description="To train, use whitelight-train.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, arguments) in COMMANDS.items():
        text = f"{purpose} ({', '.join(SUFFIXES[name])})" if name in SUFFIXES else purpose
        command = commands.add_parser(name, help=text, description=text)
        for argument in arguments.split():
            command.add_argument(argument, **ARGUMENTS[argument])
    return parser


def _check_output(out: Path, suffixes: tuple[str, ...], *, force: bool) -> None:
    if out.suffix.lower() not in suffixes:
        sys.exit(f"Error: {out} must end in {' or '.join(suffixes)}.")
    if out.exists() and not force:
        sys.exit(f"Error: {out} exists. Pass --force to overwrite it.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = build_parser()
    if list(arguments or sys.argv[1:])[:1] == ["train"]:
        parser.error("to train, use whitelight-train")
    parsed, rest = parser.parse_known_args(arguments)
    options = vars(parsed)
    if rest:  # argparse loses the overrides that follow a flag
        if "overrides" not in options or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        options["overrides"] += rest
    name = options.pop("command")
    if name in SUFFIXES:
        _check_output(options["out"], SUFFIXES[name], force=options.pop("force"))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("whitelight").setLevel(logging.INFO)
    command = import_quickly(f"whitelight.app.commands.{name.replace('-', '_')}")
    try:
        command.main(**options)
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
