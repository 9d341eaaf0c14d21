"""Which images make each batch, where they lie, and the state that a checkpoint keeps."""

import lazy_loader

# Each name in __init__.pyi loads on first use, so that reading a setting doesn't import them all.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
