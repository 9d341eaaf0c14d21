"""Each network is built from the images' shape (C, H, W) and the number of classes."""

from .cnn import cnn
from .convnet import convnet
from .pretrained import Pretrained, TrainedOn
from .simple import NearestMean, linear, mlp
from .speednet import SpeedNet
from .standard import (
    resnet18,
    timm_classifier,
    timm_trained_on,
    torchvision_classifier,
    torchvision_trained_on,
)
from .vit import ViT
from .wide_resnet import wide_resnet

__all__ = [
    "NearestMean",
    "Pretrained",
    "SpeedNet",
    "TrainedOn",
    "ViT",
    "cnn",
    "convnet",
    "linear",
    "mlp",
    "resnet18",
    "timm_classifier",
    "timm_trained_on",
    "torchvision_classifier",
    "torchvision_trained_on",
    "wide_resnet",
]
