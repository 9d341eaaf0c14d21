"""The `whitelight` command's arguments. What runs them is imported late, to keep --help quick."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ARGUMENTS: dict[str, dict[str, Any]] = {
    "out": {"type": Path, "help": "the file to write"},
    "run": {"type": Path, "help": "a run's folder, or its checkpoint"},
    "images": {"type": Path, "nargs": "+", "help": "image files"},
    "folders": {"type": Path, "nargs": "+", "help": "the folders of sweeps or runs"},
    "overrides": {"nargs": "*", "help": "settings as for train.py, such as data=mnist"},
    "action": {"choices": ["list", "clear"], "nargs": "?", "default": "list"},
    "--force": {"action": "store_true", "help": "overwrite a file that exists"},
    "--trust": {
        "action": "store_true",
        "help": "build classes that the checkpoint names, whoever's",
    },
    "--config-dir": {"type": Path, "help": "a folder with config groups of your own"},
    "--data-dir": {"type": Path, "help": "where the data is now, if it has moved"},
    "--cache-dir": {"type": Path, "help": "by default WHITELIGHT_CACHE, or the user's cache"},
    "--output": {"type": Path, "help": "the folder for the report; by default the first one"},
}
PIPELINE, WRITES = "overrides --config-dir", "out --force"
COMMANDS = {
    "preview": (
        "draw what each step does to the images (.png, .pdf, .svg)",
        f"{WRITES} {PIPELINE}",
    ),
    "export-data": ("write the whitened splits (.npz)", f"{WRITES} {PIPELINE}"),
    "export-stats": (
        "write the mean and matrix (.safetensors, .npz, .mat)",
        f"{WRITES} {PIPELINE}",
    ),
    "export-model": (
        "write preprocessing and network as one (.pt2, .onnx)",
        f"run {WRITES} --trust",
    ),
    "test": ("evaluate a run again", "run --data-dir --cache-dir --trust"),
    "predict": ("classify image files", "run images --trust"),
    "formats": ("time a model in both memory formats", PIPELINE),
    "report": ("rebuild a sweep's table and plot", "folders --output"),
    "cache": ("list or clear the cache", "action --cache-dir"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("whitelight", description="To train, use whitelight-train.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        for argument in arguments.split():
            command.add_argument(argument, **ARGUMENTS[argument])
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = build_parser()
    parsed, rest = parser.parse_known_args(arguments)
    options = vars(parsed)
    if rest:  # argparse loses the overrides that follow a flag
        if "overrides" not in options or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        options["overrides"] += rest
    if not options.pop("force", True) and "out" in options and options["out"].exists():
        sys.exit(f"Error: {options['out']} exists. Pass --force to overwrite it.")

    from . import commands  # noqa: PLC0415

    logging.basicConfig(format="%(message)s")
    logging.getLogger("whitelight").setLevel(logging.INFO)
    try:
        getattr(commands, options.pop("command").replace("-", "_"))(**options)
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
