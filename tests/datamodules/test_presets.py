import numpy as np
import pytest
from helpers import collect, error, reference_standardize, reference_zca, toy_source, unit
from kornia.enhance import ZCAWhitening
from torchvision.transforms import v2

from whitelight.app.build.data import build_data
from whitelight.app.config.composing import compose
from whitelight.datamodules import ImageDataModule, preset
from whitelight.datamodules.presets import PAPERS


def contrast(images, scale):
    centred = images - images.mean((1, 2, 3), keepdims=True)
    return scale * centred / np.sqrt((centred**2).sum((1, 2, 3), keepdims=True))


def formula(name, train, test):
    if name in ("kip", "frepo"):
        train, test = reference_standardize(train, train), reference_standardize(train, test)
    if scale := {"pylearn2": 55, "mean_teacher": 55, "myrtle": 1, "kip": 1}.get(name):
        train, test = contrast(255 * train, scale), contrast(255 * test, scale)
    mean = {"keras": train.mean((0, 2, 3))[:, None, None], "myrtle": 0, "kip": 0}.get(name)
    eps = {"kornia": 1e-6, "keras": 1e-6, "temporal_ensembling": 1e-5, "myrtle": 1e-4}.get(
        name, 0.1
    )
    relative, unbiased = name in ("kip", "frepo"), name in ("kornia", "mean_teacher", "mtt")
    return reference_zca(train, test, eps, relative=relative, unbiased=unbiased, mean=mean)


def splits(source):
    return (split.images for split in source.load().splits.values())


@pytest.mark.parametrize("name", PAPERS)
def test_preset_is_its_papers_formula_in_python_and_as_a_config(name):
    source = toy_source(400)
    expected = formula(name, *map(unit, splits(source)))
    augment = [v2.RandomHorizontalFlip(), v2.RandomRotation(30)]  # which the fit must not see
    in_python = ImageDataModule(source, augment=augment, val_size=0, **preset(name))
    configured = build_data(ImageDataModule, compose([f"preprocess={name}", "val_size=0"]), source)
    for data in (in_python, configured):
        assert error(collect(data.batches("test"))[0], expected) < 1e-4
        assert data.transforms.augment_first == (name in ("kornia", "keras"))


@pytest.mark.parametrize(("name", "eps"), [("kornia", 1e-6), ("mtt", 0.1)])
def test_preset_matches_kornia_itself(name, eps):
    source = toy_source(400)
    train, test = (images.double() / 255 for images in splits(source))
    data = ImageDataModule(source, val_size=0, **preset(name))
    assert error(collect(data.batches("test"))[0], ZCAWhitening(eps=eps).fit(train)(test)) < 1e-4


def test_an_unknown_preset_lists_the_others():
    with pytest.raises(ValueError, match="pylearn2"):
        preset("maxout")
