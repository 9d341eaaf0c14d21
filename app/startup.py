"""The process around a command: its imports, its terminal, its signals and its exit."""

import codecs
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

TERMINATED = 128 + signal.SIGTERM  # the exit code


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


def printable(text: str) -> str:
    """A user's text, with escapes for line breaks, terminal codes and undecodable bytes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _as_bytes_or_escape(error: Any) -> tuple[str | bytes, int]:
    try:
        return codecs.lookup_error("surrogateescape")(error)  # a file name's own bytes
    except UnicodeError:
        return codecs.backslashreplace_errors(error)


def tolerate_any_terminal() -> None:
    """Print a character that the terminal's encoding lacks as an escape, as stderr does."""
    codecs.register_error("whitelight", _as_bytes_or_escape)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="whitelight")


@contextmanager
def handling(number: signal.Signals, handler: Callable[..., object]) -> Iterator[None]:
    """Handle a signal within the block, unless a launcher does so already."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(number) != signal.SIG_DFL:
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL)


def exiting_on_sigterm() -> AbstractContextManager[None]:
    """Exit by an exception, so that half-written files are removed on the way out."""

    def leave(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut that short
        sys.exit(TERMINATED)

    return handling(signal.SIGTERM, leave)


@contextmanager
def as_a_command() -> Iterator[None]:
    """Exit with one line on an error that a user can mend, unless HYDRA_FULL_ERROR is set."""
    tolerate_any_terminal()
    asked = os.environ.get("HYDRA_FULL_ERROR")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises an error, and doesn't print it
    try:
        with exiting_on_sigterm():
            yield
    except (ValueError, OSError) as error:
        if asked:
            raise
        sys.exit(f"Error: {error}")
    finally:
        if not asked:
            del os.environ["HYDRA_FULL_ERROR"]
