"""torchvision's classifiers, untrained."""

from collections.abc import Sequence

import torchvision.models
from torch import Tensor, nn


class GreyToColor(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.expand(-1, 3, -1, -1)


def resnet18(shape: Sequence[int], num_classes: int) -> nn.Module:
    """ResNet-18 with the stem for small images: a 3 × 3 convolution, and no pooling."""
    network: nn.Module = torchvision.models.resnet18(num_classes=num_classes)
    network.conv1 = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False)
    network.maxpool = nn.Identity()
    return network


def torchvision_classifier(shape: Sequence[int], num_classes: int, *, name: str) -> nn.Module:
    """The classifier `name`, as it is made for ImageNet. Grey images are repeated to colour."""
    if name not in torchvision.models.list_models(torchvision.models):
        raise ValueError(f"name must be one of torchvision's classifiers, got {name!r}.")
    options: dict[str, object] = {"num_classes": num_classes}
    if name.startswith("vit"):
        options["image_size"] = shape[1]
    if name in ("googlenet", "inception_v3"):  # else they return several outputs
        options |= {"aux_logits": False, "init_weights": True}
    network: nn.Module = torchvision.models.get_model(name, **options)
    return nn.Sequential(GreyToColor(), network) if shape[0] == 1 else network
