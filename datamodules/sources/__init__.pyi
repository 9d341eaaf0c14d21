from .arrays import EXPORT_VERSION, Arrays
from .base import SPLITS, Data, Source, Split
from .datasets import Datasets
from .folder import Folder
from .labels import NO_LABEL
from .published import CIFAR10, CIFAR100, MNIST, STL10, SVHN, Digits, FashionMNIST, TinyImageNet
from .stacking import read_images
from .tables.table import Table
from .tree import list_images

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "EXPORT_VERSION",
    "MNIST",
    "NO_LABEL",
    "SPLITS",
    "STL10",
    "SVHN",
    "Arrays",
    "Data",
    "Datasets",
    "Digits",
    "FashionMNIST",
    "Folder",
    "Source",
    "Split",
    "Table",
    "TinyImageNet",
    "list_images",
    "read_images",
]
