"""Where images come from. A source decodes once, and settles pixel range and axis order."""

import lazy_loader

# Lazily, since pyarrow and torchvision's data sets are slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
