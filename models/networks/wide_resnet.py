"""Wide residual networks (Zagoruyko and Komodakis)."""

from collections.abc import Sequence

from torch import Tensor, nn


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, width, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
        )
        self.project = (
            nn.Conv2d(inputs, width, 1, stride, bias=False)
            if inputs != width or stride > 1
            else None
        )

    def forward(self, features: Tensor) -> Tensor:
        activated = self.activate(features)
        shortcut = features if self.project is None else self.project(activated)
        result: Tensor = shortcut + self.residual(activated)
        return result


def wide_resnet(
    shape: Sequence[int], num_classes: int, *, depth: int = 28, widen: int = 2, dropout: float = 0.0
) -> nn.Module:
    if depth < 10 or depth % 6 != 4:
        raise ValueError(f"depth must be 10, 16, 22, 28, …, got {depth}.")
    layers: list[nn.Module] = [nn.Conv2d(shape[0], 16, 3, padding=1, bias=False)]
    inputs = 16
    for group, width in enumerate((16 * widen, 32 * widen, 64 * widen)):
        for block in range((depth - 4) // 6):
            layers.append(
                PreActivationBlock(inputs, width, 2 if group and not block else 1, dropout)
            )
            inputs = width
    return nn.Sequential(
        *layers,
        nn.BatchNorm2d(inputs),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(inputs, num_classes),
    )
