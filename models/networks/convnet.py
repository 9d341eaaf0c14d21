"""The ConvNet of the papers on dataset distillation (Gidaris and Komodakis; Zhao et al.)."""

from collections.abc import Sequence

from torch import nn


def convnet(
    shape: Sequence[int], num_classes: int, *, depth: int = 3, width: int = 128
) -> nn.Module:
    """`depth` blocks of convolution, instance norm, ReLU and average pooling; a linear layer."""
    channels, *size = shape
    margin = 2 if tuple(shape) == (1, 28, 28) else 0  # the papers pad MNIST to 32 × 32
    rows, columns = ((side + 2 * margin) // 2**depth for side in size)
    if depth < 1 or not rows * columns:
        raise ValueError(f"depth must be from 1 to {min(size).bit_length() - 1}, got {depth}.")
    layers = nn.Sequential()
    for block in range(depth):
        inputs, padding = (width, 1) if block else (channels, 1 + margin)
        layers.append(nn.Conv2d(inputs, width, 3, padding=padding))
        layers.extend([nn.GroupNorm(width, width), nn.ReLU(inplace=True), nn.AvgPool2d(2)])
    return layers.extend([nn.Flatten(), nn.Linear(width * rows * columns, num_classes)])
