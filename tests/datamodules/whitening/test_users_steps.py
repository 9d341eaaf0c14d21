"""A user's own fitted step: `fit`, `forward` and `inverse`."""

import copy
import io

import numpy as np
import pytest
import second_device
import torch
from helpers import collect, error, pictures, toy_source, unit
from torch import nn

from whitelight.datamodules import ZCA, FittedStep, ImageDataModule, Pipeline, Standardize
from whitelight.datamodules.ops.affine import Affine, Product
from whitelight.datamodules.storage.cache import Cache
from whitelight.datamodules.whitening.fitting import fit_step
from whitelight.datamodules.whitening.training_images import TrainingImages

IMAGES = pictures(60)


class Center(FittedStep):
    def fit(self, images):
        self.average = images.mean(0)

    def forward(self, images):
        return images - self.average

    def inverse(self, images):
        return images + self.average


class WithPlaceholders(Center):
    def __init__(self):
        super().__init__()
        self.average, self.shape = None, None
        self.register_buffer("two", torch.zeros(()))

    def fit(self, images):
        super().fit(images)
        self.two.fill_(2)
        self.shape, self.half_ = images.shape[1:], 0.5

    def forward(self, images):
        assert images.shape[1:] == self.shape
        return images.sub(self.average).mul_(self.two * self.half_)


class Nested(FittedStep):
    def __init__(self):
        super().__init__()
        self.inner = Center()

    def fit(self, images):
        self.inner.fit(images)

    def forward(self, images):
        return self.inner(images)

    def inverse(self, images):
        return self.inner.inverse(images)


class UndoneZCA(ZCA):
    """A subclass of ours, with its own `fit`, `forward` and tensor."""

    def fit(self, images):
        self.average = images.mean(0)
        super().fit(images)

    def forward(self, images):
        return super().inverse(super().forward(images)) - self.average

    def inverse(self, images):
        return images + self.average


@pytest.fixture(params=[Center, WithPlaceholders, Nested, UndoneZCA])
def make(request):
    return request.param


def centred(images, fitted=IMAGES):
    return unit(images) - unit(fitted).mean(0)


def test_it_takes_what_ours_take_on_any_device(make, device):
    step, images = make(), IMAGES.to(device)
    with pytest.raises(ValueError, match="not fitted"):
        step(images)
    assert step.fit(IMAGES) is step
    for found in (step(images), Pipeline([step])(images), torch.stack([*map(step, images)])):
        assert error(found, centred(IMAGES)) < 1e-5
    assert error(step.inverse(step(images)), unit(IMAGES)) < 1e-5


def test_a_batch_needs_no_upload_and_no_wait(make):
    images = (IMAGES / 255).to(second_device.DEVICE)
    operator = make().fit(IMAGES).on_device((3, 8, 8), images.device)
    operator(images)
    with second_device.counting() as counts:
        operator(images)
    assert counts["launches"] and not counts["uploads"] and not counts["waits"]


def test_a_datamodule_fits_it_uncached_and_a_checkpoint_restores_it(make, device, tmp_path):
    source, other = toy_source(), toy_source(seed=1)
    data = ImageDataModule(source, preprocess=[make()], val_size=0, cache_dir=tmp_path)
    train, test = (split.images for split in source.load().splits.values())
    assert error(collect(data.batches("test", device))[0], centred(test, train)) < 1e-5
    assert not Cache(tmp_path).entries()
    torch.save(data.state_dict(), file := io.BytesIO())
    loaded = ImageDataModule(other, preprocess=[make()], val_size=0)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert error(loaded.preprocessor()(test.to(device)), centred(test, train)) < 1e-5


def test_it_loads_inside_a_model_and_a_pipeline_follows_a_refit(make):
    model = nn.Sequential(make())
    model.load_state_dict(nn.Sequential(make().fit(IMAGES)).state_dict())
    pipeline = Pipeline([model[0]])
    assert error(pipeline(IMAGES), centred(IMAGES)) < 1e-5
    model[0].fit(IMAGES[:9])
    assert error(pipeline(IMAGES), centred(IMAGES, IMAGES[:9])) < 1e-5


@pytest.mark.parametrize("make_step", [Center, Nested, UndoneZCA, ZCA, Standardize])
def test_a_fit_belongs_to_whoever_made_it(make_step, tmp_path):
    step, loaded = make_step(), make_step()
    private = copy.deepcopy(step)
    fit_step(private, TrainingImages.of(IMAGES), Cache(tmp_path))
    step.borrow(private)
    assert torch.equal(step(IMAGES), private(IMAGES))
    assert not step.is_fitted_by_user and not private.is_fitted_by_user
    loaded.load_state_dict(make_step().state_dict())
    assert not loaded.is_fitted_by_user
    loaded.load_state_dict(step.state_dict())
    own = step.fit(IMAGES[:9])(IMAGES)
    step.borrow(private)
    assert step.is_fitted_by_user and loaded.is_fitted_by_user
    assert torch.equal(step(IMAGES), own)
    assert torch.equal(loaded(IMAGES), private(IMAGES))


def test_ours_give_operators_that_fuse():
    cpu = torch.device("cpu")
    assert isinstance(Standardize().fit(IMAGES).on_device((3, 8, 8), cpu), Affine)
    assert isinstance(ZCA().fit(IMAGES).on_device((3, 8, 8), cpu), Product)


def test_what_a_step_lacks_or_cannot_save_is_named():
    class WithArray(FittedStep):
        def fit(self, images):
            self.average = np.mean(images.numpy(), 0)

    with pytest.raises(ValueError, match="`average` to a ndarray"):
        WithArray().fit(IMAGES).state_dict()
    with pytest.raises(ValueError, match="WithArray has no inverse"):
        WithArray().fit(IMAGES).inverse(IMAGES)
