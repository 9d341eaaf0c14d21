"""A small, fast residual network for images of any size."""

from collections.abc import Sequence

from torch import Tensor, nn

from .layers import conv3x3, max_pooled_head, shift_only_norm


class Stage(nn.Module):
    """Widen and halve the picture, then refine it with one residual convolution."""

    def __init__(self, inputs: int, width: int, *, halve: bool) -> None:
        super().__init__()
        # Pooling ahead of the norm and the activation leaves them a quarter of the pixels.
        pool = nn.MaxPool2d(2) if halve else nn.Identity()
        self.widen = nn.Sequential(conv3x3(inputs, width), pool, shift_only_norm(width), nn.GELU())
        self.refine = nn.Sequential(conv3x3(width, width), shift_only_norm(width), nn.GELU())

    def forward(self, features: Tensor) -> Tensor:
        features = self.widen(features)
        refined: Tensor = features + self.refine(features)
        return refined


def cnn(
    shape: Sequence[int],
    num_classes: int,
    *,
    stem: int = 24,
    widths: Sequence[int] = (64, 192, 256),
) -> nn.Module:
    """Build the network for images of `shape` (C, H, W), with one stage for each of `widths`."""
    channels, side = shape[0], min(shape[1:])
    layers: list[nn.Module] = [nn.Conv2d(channels, stem, 3, padding=1), nn.GELU()]
    for inputs, width in zip([stem, *widths], widths, strict=False):
        halve = side >= 6
        layers.append(Stage(inputs, width, halve=halve))
        side = side // 2 if halve else side
    return nn.Sequential(*layers, max_pooled_head(widths[-1], num_classes))
