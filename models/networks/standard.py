"""The classifiers of torchvision and timm, untrained or pretrained."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import torchvision.models
from torch import Tensor, nn

from .pretrained import Pretrained, TrainedOn


class GreyToColor(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.expand(-1, 3, -1, -1)


def resnet18(shape: Sequence[int], num_classes: int) -> nn.Module:
    """ResNet-18 with the stem for small images: a 3 × 3 convolution, and no pooling."""
    network: nn.Module = torchvision.models.resnet18(num_classes=num_classes)
    network.conv1 = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False)
    network.maxpool = nn.Identity()
    return network


def _check_channels(shape: Sequence[int]) -> None:
    if shape[0] not in (1, 3):
        raise ValueError(f"it takes grey or colour images, but these have {shape[0]} channels.")


def _check_torchvision_name(name: str) -> None:
    if name not in torchvision.models.list_models(torchvision.models):
        raise ValueError(f"name must be one of torchvision's classifiers, got {name!r}.")


def torchvision_trained_on(name: str) -> TrainedOn:
    _check_torchvision_name(name)
    steps = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    return TrainedOn(steps.crop_size * 2, steps.mean, steps.std, steps.interpolation.value)


def torchvision_classifier(
    shape: Sequence[int],
    num_classes: int,
    *,
    name: str,
    pretrained: bool = False,
    normalize: bool = True,
) -> nn.Module:
    """The classifier `name`, as it is made for ImageNet. Grey images are repeated to colour.

    If `pretrained`, it is a `Pretrained` with torchvision's default weights, and takes `normalize`.
    """
    _check_torchvision_name(name)
    _check_channels(shape)
    trained_on = torchvision_trained_on(name)
    options: dict[str, object] = {"num_classes": num_classes}
    if name.startswith("vit"):
        options["image_size"] = trained_on.size[0] if pretrained else shape[1]
    if name in ("googlenet", "inception_v3"):  # with aux_logits they return several outputs
        options |= {"aux_logits": False, "init_weights": True, "transform_input": pretrained}
    network: nn.Module = torchvision.models.get_model(name, **options)
    if pretrained:
        download = partial(torchvision.models.get_model, name, weights="DEFAULT")
        return Pretrained(network, download, trained_on, normalize=normalize)
    return nn.Sequential(GreyToColor(), network) if shape[0] == 1 else network


def _timm_with(name: str) -> Any:
    """The timm package, which knows `name` without asking a hub."""
    if not find_spec("timm"):
        raise ValueError("it needs the timm extra: pip install timm")
    import timm  # noqa: PLC0415

    if not timm.is_model(name):
        raise ValueError(f"name must be one of timm.list_models(), got {name!r}.")
    return timm


def timm_trained_on(name: str) -> TrainedOn:
    config = _timm_with(name).get_pretrained_cfg(name)
    if not (config and config.has_weights):
        raise ValueError(f"{name} has no pretrained weights; timm.list_pretrained() names all.")
    return TrainedOn(config.input_size[1:], config.mean, config.std, config.interpolation)


def timm_classifier(
    shape: Sequence[int],
    num_classes: int,
    *,
    name: str,
    pretrained: bool = False,
    normalize: bool = True,
) -> nn.Module:
    """The model `name`, which may end in the tag of its weights, as in resnet18.a1_in1k.

    If `pretrained`, it is a `Pretrained`, and takes `normalize`.
    """
    timm = _timm_with(name)
    create = partial(timm.create_model, name, num_classes=num_classes)
    if pretrained:
        _check_channels(shape)
        download = partial(create, pretrained=True)
        return Pretrained(create(), download, timm_trained_on(name), normalize=normalize)
    config = timm.get_pretrained_cfg(name)
    size = {"img_size": tuple(shape[1:])} if config and config.fixed_input_size else {}
    network: nn.Module = create(in_chans=shape[0], **size)
    return network
