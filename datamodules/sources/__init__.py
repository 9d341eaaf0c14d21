"""Where images come from. A source decodes once, and settles pixel range and axis order."""

from .arrays import Arrays
from .base import Data, Source, Split
from .datasets import Datasets
from .folder import Folder
from .published import CIFAR10, CIFAR100, MNIST, SVHN, Digits, FashionMNIST

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "SVHN",
    "Arrays",
    "Data",
    "Datasets",
    "Digits",
    "FashionMNIST",
    "Folder",
    "Source",
    "Split",
]
