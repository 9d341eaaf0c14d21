"""Layers that several networks share."""

from torch import nn


def conv3x3(inputs: int, outputs: int) -> nn.Conv2d:
    """A convolution whose first filters start as the identity, which speeds up short runs."""
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight[:inputs])
    return conv


def shift_only_norm(width: int) -> nn.BatchNorm2d:
    """Batch norm with a fixed scale, and running statistics that keep up with a short run."""
    norm = nn.BatchNorm2d(width, momentum=0.4)
    norm.weight.requires_grad_(False)
    return norm


def max_pooled_head(width: int, num_classes: int) -> nn.Module:
    """Global max pooling and a linear layer that starts with logits near zero."""
    linear = nn.Linear(width, num_classes, bias=False)
    nn.init.normal_(linear.weight, std=1 / 256)
    return nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), linear)
