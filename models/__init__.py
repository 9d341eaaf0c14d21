"""Networks, optimizers, and the one LightningModule that trains them."""

import lazy_loader

# Only the Classifier needs Lightning, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
