"""The DataModule, and the sources, transforms and whitening steps that it is made of."""

import lazy_loader

# Lightning and torchvision take seconds to import, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
