"""Where images come from. A source decodes once, and settles pixel range and axis order."""

from ..storage.cache import Cache
from .arrays import EXPORT_VERSION, Arrays
from .base import SPLITS, Data, Source, Split
from .datasets import Datasets
from .folder import Folder
from .labels import NO_LABEL
from .published import CIFAR10, CIFAR100, MNIST, SVHN, Digits, FashionMNIST

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "EXPORT_VERSION",
    "MNIST",
    "NO_LABEL",
    "SPLITS",
    "SVHN",
    "Arrays",
    "Cache",
    "Data",
    "Datasets",
    "Digits",
    "FashionMNIST",
    "Folder",
    "Source",
    "Split",
]
