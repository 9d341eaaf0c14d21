"""Layers that several networks share."""

from torch import Tensor, nn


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


class GlobalMax(nn.Module):
    """Unlike `AdaptiveMaxPool2d`, it has a deterministic backward pass on CUDA."""

    def forward(self, features: Tensor) -> Tensor:
        return features.flatten(2).max(2).values


def max_pooled_head(width: int, num_classes: int) -> nn.Module:
    """Global max pooling and a linear layer that starts with logits near zero."""
    linear = nn.Linear(width, num_classes, bias=False)
    nn.init.normal_(linear.weight, std=1 / 256)
    return nn.Sequential(GlobalMax(), linear)
