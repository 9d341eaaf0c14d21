"""Importing the frameworks, which is most of a short command's time."""

import gc
import sys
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
