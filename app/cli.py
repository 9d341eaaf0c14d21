"""The `whitelight` command. Each module of `commands` declares a subcommand, and runs it."""

import argparse
import logging
import sys
from collections.abc import Sequence

from .commands.declarations import read_declarations
from .startup import as_a_command, import_quickly


def main(arguments: Sequence[str] | None = None) -> None:
    with as_a_command():
        _run(list(sys.argv[1:] if arguments is None else arguments))


def _run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("whitelight", description="To train, use whitelight-train.")
    if arguments[:1] == ["train"]:
        parser.error("to train, use whitelight-train")
    commands = read_declarations()
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in commands.items():
        command.add_arguments(
            subparsers.add_parser(name, help=command.purpose, description=command.purpose)
        )
    parsed, rest = parser.parse_known_args(arguments)
    options = vars(parsed)
    if rest:  # argparse loses the overrides that follow a flag
        if "overrides" not in options or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        options["overrides"] += rest
    command = commands[options.pop("command")]
    if "out" in options:  # before the imports, which take seconds
        command.check_output(options["out"], force=options.pop("force"))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("whitelight").setLevel(logging.INFO)
    import_quickly(command.module).main(**options)
