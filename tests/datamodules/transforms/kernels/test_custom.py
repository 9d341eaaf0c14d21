"""A user's own kernel: `draw` and `apply`."""

import pytest
import torch
from helpers import collect, error, pictures, toy_source
from second_device import DEVICE, counting
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, ImageDataModule, Kernel, Pipeline


class Darken(Kernel):
    least = 0.5

    def draw(self, rng, count):
        return rng.uniform(self.least, 1, count)

    def apply(self, images, factors):
        return images * factors.view(-1, 1, 1, 1)


def test_it_draws_for_each_image_and_runs_in_passes_and_containers():
    def make():
        return ImageDataModule(toy_source(), augment=[v2.RandomApply([Darken()])], batch_size=9)

    batches = make().batches("train", DEVICE)
    with counting() as counts:
        served = list(batches)
    assert counts["waits"] == 0
    assert counts["launches"] < len(served) * 2
    assert error(collect(served)[0], collect(make().batches("train"))[0]) == 0
    factors = Pipeline([Darken()])(torch.ones(50, 1, 1, 1))
    assert len(factors.unique()) == 50
    assert 0.5 <= factors.min() < factors.max() <= 1
    assert 0.5 <= Darken()(torch.ones(1, 1, 1)) < 1


def test_it_never_meets_a_fit_that_was_cached_for_another(monkeypatch):
    def mean():
        step = ZCA()
        ImageDataModule(toy_source(), augment=[Darken()], preprocess=[step]).setup()
        return step.mean.mean()

    before = mean()
    monkeypatch.setattr(Darken, "least", 0)
    assert mean() / before == pytest.approx(0.5 / 0.75, abs=0.08)


@pytest.mark.parametrize(
    ("method", "broken", "cause"),
    [
        ("draw", lambda self, rng, count: rng.random(), "a row for each image"),
        ("apply", lambda self, images, factors: images[0], r"floats \(N, C, H, W\)"),
    ],
)
def test_a_broken_contract_is_named(method, broken, cause, monkeypatch):
    monkeypatch.setattr(Darken, method, broken)
    with pytest.raises(ValueError, match=cause):
        Pipeline([Darken()])(pictures(3))
