"""What holds for every step."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import second_device
import torch
from helpers import error, pictures, unit
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from whitelight.datamodules import (
    PCA,
    ZCA,
    ContrastNormalize,
    FittedStep,
    PatchZCA,
    Pipeline,
    Standardize,
    StoredWhitening,
    whitening,
)

SPECTRAL = {
    "zca": ZCA,
    "mirror": partial(ZCA, mirror=True),
    "uncentred": partial(ZCA, center="none"),
    "pca": PCA,
    "patch": partial(PatchZCA, size=3),
}
SHAPE = (2, 4, 5)


@pytest.fixture(params=[*SPECTRAL, "standardize", "stored"])
def make(request, tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "m.npz", mean=rng.random(40), matrix=np.eye(40) + rng.random((40, 40)) / 9)
    others = {
        "standardize": Standardize,
        "stored": partial(StoredWhitening, tmp_path / "m.npz", "HWC"),
    }
    return (SPECTRAL | others)[request.param]


def test_the_contract_covers_every_step():
    covered = {getattr(make, "func", make) for make in SPECTRAL.values()}
    covered |= {Standardize, StoredWhitening, ContrastNormalize, FittedStep, whitening.SpectralStep}
    exported = (getattr(whitening, name) for name in whitening.__all__)
    assert covered == {x for x in exported if isinstance(x, type) and issubclass(x, nn.Module)}


def test_fit_returns_itself_and_inverse_undoes_it(make, device):
    step, images = make(), pictures(9, SHAPE, seed=1).to(device)
    assert step.fit(pictures(300, SHAPE)) is step
    assert error(step.inverse(step(images)), unit(images)) < 1e-5


@pytest.mark.parametrize("count", [6, 300])
def test_a_fit_on_a_device_gives_the_cpus_results(make, count, device):
    images = pictures(count, SHAPE)
    expected = make().fit(images)(images)
    for fitted in (images.to(device), (images / 255).to(device)):
        step = make().fit(fitted).to(device)
        assert error(step(fitted), expected) < 1e-4
        assert error(step.inverse(step(fitted)), unit(images)) < 1e-5


class ProductsOnDevice(TorchDispatchMode):
    """Collects the dtypes of the matrix products and convolutions that run off the CPU."""

    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if op.__name__.split(".")[0].endswith(("mm", "convolution")) and not result.is_cpu:
            self.dtypes.add(result.dtype)
        return result


@pytest.mark.parametrize("name", SPECTRAL)
@pytest.mark.parametrize("count", [6, 300])
def test_default_settings_ask_a_device_for_no_float64_product(name, count):
    """Consumer GPUs run them at a thirty-second of float32's pace."""
    pixels = pictures(count, SHAPE).to(second_device.DEVICE)
    with ProductsOnDevice() as products:
        for images in (pixels, pixels / 255):
            step = SPECTRAL[name]().fit(images)
            step.inverse(step(images))
    assert products.dtypes == {torch.float32}


def test_contrast_normalize_on_a_device(device):
    images = pictures(4, SHAPE)
    assert error(ContrastNormalize()(images.to(device)), ContrastNormalize()(images)) < 1e-6


def test_one_image_is_a_batch_of_one(make):
    images = pictures(300, SHAPE)
    step = make().fit(images)
    for direction in (step, step.inverse, ContrastNormalize()):
        assert torch.equal(direction(images[0]), direction(images[:1])[0])


def test_uint8_floats_and_a_pipeline_agree_and_leave_their_input_alone(make):
    images = pictures(300, SHAPE)
    floats, step = images / 255, make().fit(images)
    assert error(make().fit(floats)(floats), step(images)) < 1e-4
    assert error(Pipeline([step])(images), step(images)) < 1e-5
    assert torch.equal(floats, images / 255)


def test_gradients_flow_both_ways(make):
    step = make().fit(pictures(300, SHAPE))
    images = torch.rand(2, *SHAPE, dtype=torch.float64, requires_grad=True)
    for direction in (step, step.inverse):
        with torch.inference_mode():  # as in a validation loop that came first
            direction(images.detach().float())
        assert torch.autograd.gradcheck(direction, images, fast_mode=True)
        single = images.detach().float().requires_grad_()
        gradients = [
            torch.autograd.grad(direction(x).square().sum(), x)[0] for x in (single, images)
        ]
        assert error(*gradients) < 1e-4


def test_survives_copies_state_dicts_and_a_models_cast(make):
    images = pictures(300, SHAPE)
    step, loaded = make().fit(images), nn.Sequential(make())
    expected = step(images)
    loaded.load_state_dict(nn.Sequential(step).state_dict())
    for twin in (copy.deepcopy(step), pickle.loads(pickle.dumps(step)), loaded.bfloat16()):
        assert torch.equal(twin(images), expected)


def test_misuse_names_its_cause(make):
    with pytest.raises(ValueError, match="not fitted"):
        make().inverse(torch.rand(1, *SHAPE))
    with pytest.raises(ValueError, match=r"fitted for .* got shape \(3, 4, 5\)"):
        make().fit(pictures(50, SHAPE))(pictures(1, (3, 4, 5)))
    with pytest.raises(ValueError, match=r"\(N, C, H, W\)"):
        make().fit(torch.rand(SHAPE))
    with pytest.raises(ValueError, match="no images"):
        make().fit(torch.rand(0, *SHAPE))


@pytest.mark.parametrize("name", SPECTRAL)
@pytest.mark.parametrize("eps", [0, 1e-5, 100])
def test_degenerate_data_gives_finite_output_that_inverts(name, eps):
    few, constant = pictures(5, SHAPE), pictures(200, SHAPE)
    constant[:, 0] = 7
    for images in (
        few,
        few[:1],
        constant,
        torch.full((4, *SHAPE), 9, dtype=torch.uint8),
        constant / 255,
    ):
        step = SPECTRAL[name](eps).fit(images)
        assert step(pictures(3, SHAPE, seed=1)).isfinite().all()
        pixels = unit(images) if images.dtype == torch.uint8 else images
        restored = step.inverse(step(images))
        assert restored.isfinite().all()
        if not (name == "patch" and eps == 0 and len(images) <= 5):  # too few tiles for full rank
            assert error(restored, pixels) < 1e-4


def test_eps_zero_drops_directions_without_variance():
    images = pictures(6, SHAPE)
    rows = ZCA(0).fit(images)(images).flatten(1).double()
    assert error(torch.linalg.eigvalsh(rows.T @ rows / 6), [0.0] * 35 + [1.0] * 5) < 1e-5


@pytest.mark.parametrize("make_step", [Standardize, *SPECTRAL.values()])
def test_nan_is_refused(make_step):
    images = torch.rand(9, *SHAPE)
    images[3, 0, 0, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        make_step().fit(images)


@pytest.mark.parametrize(
    "options", [{"eps": -1}, {"eps": "1"}, {"fit_on": "x"}, {"mirror": "no"}, {"center": 1}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ZCA(**options)


@pytest.mark.parametrize(
    ("step", "name", "value"),
    [(ZCA(), "eps", 10), (PCA(), "components", 2), (PatchZCA(3), "size", 3)],
)
def test_a_changed_setting_needs_a_new_fit(step, name, value):
    images = pictures(50)
    before = step.fit(images)(images)
    setattr(step, name, value)
    with pytest.raises(ValueError, match=f"fitted with {name}=.*fit.images. again"):
        step(images)
    assert not torch.equal(step.fit(images)(images), before)
    setattr(step, name, -1)
    with pytest.raises(ValueError, match=name):
        step.fit(images)


def test_contrast_normalize():
    images = pictures(4, SHAPE)
    images[0] = 77
    floats = (images / 255).requires_grad_()
    found = ContrastNormalize(55)(floats)
    rows = unit(images[1:]).reshape(3, -1)
    rows -= rows.mean(1, keepdims=True)
    assert (
        error(found[1:].flatten(1), 55 * rows / np.linalg.norm(rows, axis=1, keepdims=True)) < 1e-6
    )
    assert not found[0].any()
    assert torch.autograd.grad(found[..., 0].sum(), floats)[0].isfinite().all()
    assert ContrastNormalize()(images)[1].std(correction=0) == pytest.approx(1, abs=1e-6)
