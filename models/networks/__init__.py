"""Each network is built from the images' shape (C, H, W) and the number of classes."""

from .cnn import cnn
from .simple import NearestMean, linear
from .speednet import SpeedNet
from .standard import resnet18, torchvision_classifier
from .wide_resnet import wide_resnet

__all__ = [
    "NearestMean",
    "SpeedNet",
    "cnn",
    "linear",
    "resnet18",
    "torchvision_classifier",
    "wide_resnet",
]
