"""Defaults that follow the data and the preprocessing, and settings that choose the images."""

import numpy as np
import pytest
import torch
from helpers import toy_source
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode

from whitelight.app.build.data import build_data, check_classes, suit_data
from whitelight.app.build.steps import build_steps
from whitelight.app.config.composing import compose
from whitelight.app.config.settings import Settings
from whitelight.datamodules import sources
from whitelight.datamodules.loading import BatchServer

ARRAYS = ["data=arrays", "data.path=unread.npz"]


@pytest.mark.parametrize("data", ["folder", "arrays", "table"])
def test_own_data_is_mirrored_only_if_asked(data):
    own = [f"data={data}", "data.path=unread"]
    assert "Flip" not in str(compose(own).augment)
    assert "Flip" in str(compose([*own, "augment=flip_shift"]).augment)
    assert compose(own).batch_size == compose(own).trainer["max_epochs"] == "auto"


@pytest.mark.parametrize(
    ("images", "overrides", "batch_size", "epochs"),
    [
        (40, [], 16, 200),
        (300, [], 32, 160),
        (3000, [], 64, 32),
        (100_000, [], 256, 14),
        (3000, ["subset.count=300"], 32, 160),
        (300, ["batch_size=100"], 100, 160),
        (300, ["trainer.max_epochs=3"], 32, 3),
        (300, ["trainer.max_steps=9000"], 32, -1),
    ],
)
def test_batch_size_and_length_follow_the_number_of_images(images, overrides, batch_size, epochs):
    source = sources.Arrays((np.zeros((images, 2, 2), np.uint8), np.arange(images) % 2))
    settings = compose([*ARRAYS, "val_size=0", *overrides])
    suit_data(settings, source, overrides)
    assert (settings.batch_size, settings.trainer["max_epochs"]) == (batch_size, epochs)


def test_principal_components_are_not_resized():
    assert compose([]).resize
    assert compose(["preprocess=pca"]).resize == []
    with pytest.raises(ValueError, match="components, not pictures"):
        compose(["preprocess=pca", "resize=[0.5,1]"])


def test_the_settings_that_choose_and_mix_images_reach_the_data():
    overrides = ["subset.per_class=5", "subset.classes=[0,1,3]", "fold=1", "folds=4"]
    mixup = "+mix.mixup={_target_:torchvision.transforms.v2.MixUp}"
    settings = compose([*overrides, mixup, "sampling=balanced"])
    data = build_data(BatchServer, settings, toy_source())
    assert (data.sizes["train"], data.classes) == (15, ["0", "1", "3"])
    assert (data.fold, data.sampling) == ((1, 4), "balanced")
    assert next(data.batches("train"))[1].shape == (15, 3)


def test_enums_are_given_by_name_also_within_a_step():
    auto = {"_target_": "torchvision.transforms.v2.AutoAugment", "policy": "CIFAR10"}
    inner = [auto | {"interpolation": "bilinear", "fill": "mean"}]
    outer = {"_target_": "torchvision.transforms.v2.RandomApply", "transforms": inner}
    (step,) = build_steps(Settings(augment={"a": outer}), "augment", (3, 8, 8), lambda: 7)
    (found,) = step.transforms
    assert (found.policy, found.fill) == (AutoAugmentPolicy.CIFAR10, 7)
    assert InterpolationMode(found.interpolation) == InterpolationMode.BILINEAR
    with pytest.raises(ValueError, match=r"augment\.a: policy must be one of imagenet, cifar10"):
        build_steps(Settings(augment={"a": auto | {"policy": "mnist"}}), "augment", (3, 8, 8))


def test_logits_are_refused_as_soft_labels():
    source = sources.Arrays((torch.zeros(9, 2, 2), torch.randn(9, 3)))
    with pytest.raises(ValueError, match="negative soft labels"):
        check_classes(source.load())
