"""Reading what each command declares from its source, since importing them all takes seconds."""

import ast
import re
from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# How argparse takes a parameter of each type. Flags and those that may be None are options.
TYPES: dict[str, dict[str, Any]] = {
    "Path": {"type": Path},
    "list[Path]": {"type": Path, "nargs": "+"},
    "list[str]": {"nargs": "*"},
    "bool": {"action": "store_true"},
    "Path | None": {"type": Path},
    "str | None": {},
    "int | None": {"type": int},
}
# The help of parameters that mean the same in every command.
COMMON_HELP = {
    "run": "a run's folder, or its checkpoint",
    "trust": "build any class that the checkpoint names",
    "overrides": "settings as for train.py, such as data=mnist",
    "config_dir": "a folder with config groups of your own",
    "cache_dir": "by default WHITELIGHT_CACHE, or the user's cache",
}


@dataclass
class Command:
    module: str
    purpose: str
    main: ast.FunctionDef
    suffixes: tuple[str, ...]

    def add_arguments(self, parser: ArgumentParser) -> None:
        described = re.findall(r"^    (\w+): (.*)", ast.get_docstring(self.main) or "", re.M)
        helps = COMMON_HELP | {"out": f"the file to write: {', '.join(self.suffixes)}"}
        helps |= dict(described)
        for parameter in [*self.main.args.args, *self.main.args.kwonlyargs]:
            assert parameter.annotation
            name, kind = parameter.arg, ast.unparse(parameter.annotation)
            if kind.startswith("Literal["):  # an optional choice, the first being the default
                choices = ast.literal_eval(kind.removeprefix("Literal"))
                options = {"choices": choices, "nargs": "?", "default": choices[0]}
            else:
                options = TYPES[kind]
            is_option = kind == "bool" or kind.endswith("| None")
            word = f"--{name.replace('_', '-')}" if is_option else name
            parser.add_argument(word, help=helps[name], **options)
            if name == "out":
                parser.add_argument("--force", action="store_true", help="replace it if it exists")

    def check_output(self, out: Path | None, *, force: bool) -> None:
        if out and out.suffix.lower() not in self.suffixes:
            raise ValueError(f"{out} must end in {' or '.join(self.suffixes)}.")
        if out and out.exists() and not force:
            raise ValueError(f"{out} exists. Pass --force to overwrite it.")


def read_declarations() -> dict[str, Command]:
    """The commands, by the names that a user types."""
    commands = {}
    for path in sorted(Path(__file__).parent.glob("*.py")):
        module, main = ast.parse(path.read_bytes()), None
        suffixes: tuple[str, ...] = ()
        for node in module.body:
            match node:
                case ast.FunctionDef(name="main"):
                    main = node
                case ast.Assign(targets=[ast.Name(id="SUFFIXES")]):
                    suffixes = ast.literal_eval(node.value)
        if main:
            purpose = (ast.get_docstring(module) or "").partition("\n")[0]
            command = Command(f"{__package__}.{path.stem}", purpose, main, suffixes)
            commands[path.stem.replace("_", "-")] = command
    return commands
