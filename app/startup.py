"""What both entry points do first: import the frameworks quickly, and prepare the terminal."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Spare the garbage collector the libraries' objects, which never die.

    It would search them again and again during the import, after each job, and at the exit.
    """
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


@contextmanager
def as_a_command() -> Iterator[None]:
    """Exit with one line on an error that a user can mend, unless HYDRA_FULL_ERROR is set.

    A character that the terminal's encoding lacks is printed as an escape, as it is on stderr.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in (
        "strict",
        "surrogateescape",
    ):
        sys.stdout.reconfigure(errors="backslashreplace")
    asked = os.environ.get("HYDRA_FULL_ERROR")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises an error, and doesn't print it
    try:
        yield
    except (ValueError, OSError) as error:
        if asked:
            raise
        sys.exit(f"Error: {error}")
    finally:
        if not asked:
            del os.environ["HYDRA_FULL_ERROR"]
