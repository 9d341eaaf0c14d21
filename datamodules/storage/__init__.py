"""What goes to disk: the cache, the fingerprints that key it, atomic writes and format versions."""

import lazy_loader

# The cache needs torch, and writing a report must not wait for that.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
