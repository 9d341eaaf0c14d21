"""Fewer images than values: the Gram matrix, thin products, and eps="auto"."""

import logging

import numpy as np
import pytest
import torch
from helpers import collect, error, pictures, reference_standardize, reference_zca, unit
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import v2

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, Standardize, sources
from whitelight.datamodules.whitening import gram


def by_svd(fitted, applied, eps, *, mirror=False):
    """ZCA in float64, without a D × D matrix."""
    fitted = np.concatenate([fitted, fitted[..., ::-1]]) if mirror else fitted
    rows, new = ((x - fitted.mean(0)).reshape(len(x), -1) for x in (fitted, applied))
    _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
    epsilon = eps * np.mean(rows**2)
    inside = new @ vectors.T
    whitened = inside / np.sqrt(singular**2 / len(rows) + epsilon) @ vectors
    return (whitened + (new - inside @ vectors) / np.sqrt(epsilon)).reshape(applied.shape)


def energy(images):
    return float(images.square().mean())


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("eps", [1e-5, 0.1, "auto"])
def test_large_images_match_float64_and_invert(eps, mirror, device):
    images = pictures(24, (3, 70, 65))
    zca = ZCA(eps, mirror=mirror).fit(images[:20].to(device))
    for some in (images[:20], images[20:]):
        whitened = zca(some.to(device))
        expected = by_svd(unit(images[:20]), unit(some), zca.eps_in_use, mirror=mirror)
        assert error(whitened, expected) < 1e-4
        assert error(zca.inverse(whitened), unit(some)) < 1e-4


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(1, 7)),
    share=st.sampled_from([4, 2, 1]),
    beyond=st.integers(-1, 1),
    mirror=st.booleans(),
    center=st.sampled_from(["pixel", "channel", "none"]),
    chunk=st.sampled_from([1, gram.VALUES_AT_ONCE]),
)
def test_every_form_agrees_at_its_boundaries(shape, share, beyond, mirror, center, chunk):
    count = max(3, int(np.prod(shape)) // share + beyond)
    images = pictures(count + 4, shape)
    source = sources.Arrays((images[:count], [0] * count), (images[count:], [0] * 4), layout="NCHW")
    steps = [Standardize(), ZCA(0.01, mirror=mirror, center=center)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gram, "VALUES_AT_ONCE", chunk)
        found = collect(ImageDataModule(source, preprocess=steps, val_size=0).batches("test"))[0]
    values = reference_standardize(unit(images[:count]), unit(images))
    mean = None if center == "pixel" else 0  # each channel's mean is 0 already
    expected = reference_zca(values[:count], values[count:], 0.01, mirror=mirror, mean=mean)
    assert error(found, expected) < 1e-4


@pytest.mark.parametrize("count", [1, 5, 20, 21, 39, 40, 41])
@pytest.mark.parametrize("components", [None, 3, 30])
def test_pca_is_an_orthogonal_map_of_zca(count, components, device):
    images = pictures(count + 50, (2, 4, 5))
    images[:, 0, :2] = 0  # as in MNIST, the first values never vary
    fitted, new = images[:count], images[count:].to(device)
    pca, loaded = (PCA(0.01, relative=False, components=components) for _ in range(2))
    loaded.load_state_dict(pca.fit(fitted).state_dict())
    found = loaded(new).cpu().flatten(1).double()
    assert found.shape == (50, components or 40)

    rows = (unit(fitted) - unit(fitted).mean(0)).reshape(count, -1)
    values = np.linalg.eigvalsh(rows.T @ rows / count)[::-1][:components]
    own = pca(fitted).flatten(1).double()
    assert np.allclose(own.T @ own / count, np.diag(values / (values + 0.01)), atol=1e-5)
    assert torch.allclose(pca(pca.inverse(pca(new))).cpu().flatten(1).double(), found, atol=1e-4)
    if components is None:
        white = reference_zca(unit(fitted), unit(new), 0.01, relative=False).reshape(50, -1)
        assert error(found @ found.T, white @ white.T) < 1e-5
        assert error(pca.inverse(pca(new)), unit(new)) < 1e-5


@pytest.mark.parametrize("step", [ZCA(), ZCA(mirror=True), PCA()], ids=str)
def test_gradients_flow_through_thin_products(step):
    step.fit(pictures(4, (2, 4, 5)))
    images = torch.rand(2, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(step, images, fast_mode=True)
    assert torch.autograd.gradcheck(step.inverse, images, fast_mode=True)


@pytest.mark.parametrize("make", [ZCA, PCA])
def test_large_images_pass_the_cache_and_a_checkpoint(make, tmp_path):
    images = pictures(12, (3, 70, 65))

    def data(images):
        source = sources.Arrays((images, [0, 1] * 6))
        return ImageDataModule(source, preprocess=[make()], val_size=0, cache_dir=tmp_path)

    cold, cached, loaded = data(images), data(images), data(images // 2)
    torch.save(cold.state_dict(), tmp_path / "state.pt")
    loaded.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    for other in (cached, loaded):
        assert torch.equal(other.preprocessor()(images), cold.preprocessor()(images))


@pytest.mark.parametrize("count", [50, 300, 1000])
@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize("step", [ZCA(), ZCA(mirror=True), PCA(), PatchZCA()], ids=str)
def test_new_images_have_about_the_training_images_energy(step, count, copies):
    images = pictures(count + 500, (3, 12, 12))
    fitted = torch.cat([images[:count], images[:count].flip(3)] * (copies // 2) or [images[:count]])
    step.fit(fitted)
    assert energy(step(images[count:])) < 1.3 * energy(step(fitted))


def test_a_number_is_obeyed_and_auto_says_what_it_chose(caplog):
    images = pictures(600, (3, 12, 12))
    obeyed = ZCA(0.1).fit(images[:100])
    assert energy(obeyed(images[100:])) > 2 * energy(obeyed(images[:100]))
    with caplog.at_level(logging.INFO, "whitelight"):
        auto = ZCA().fit(images[:100])
    said = f"uses eps={auto.eps_in_use:g} "
    assert said in caplog.text and "100 distinct images" in caplog.text and said in repr(auto)
    assert torch.equal(auto(images), ZCA(auto.eps_in_use).fit(images[:100])(images))
    directions = (auto.eigenvalues / (auto.eigenvalues + auto.epsilon)).sum()
    assert 4.5 < directions <= 5


def test_copies_count_once_even_when_augmentation_makes_them_differ():
    images = pictures(50, (3, 12, 12)).repeat(20, 1, 1, 1)
    zca, augment = ZCA(), [v2.RandomHorizontalFlip(), v2.RandomCrop(12, padding=1)]
    source = sources.Arrays((images, [0, 1] * 500))
    ImageDataModule(source, augment=augment, preprocess=[zca], val_size=0).setup()
    assert (zca.eigenvalues / (zca.eigenvalues + zca.epsilon)).sum() <= 50 / 20


def assert_eps_stays(source, augment):
    zca = ZCA()
    ImageDataModule(source, augment=augment, preprocess=[Standardize(), zca]).setup()
    assert zca.epsilon == 0.1 * zca.eigenvalues.mean()


@pytest.mark.parametrize("augment", [[], [v2.RandomRotation(30), v2.RandomCrop(8, padding=2)]])
def test_the_digits_keep_eps_at_a_tenth(augment):
    assert_eps_stays(sources.Digits(), augment)


@pytest.mark.slow
def test_cifar10_and_mnist_keep_eps_at_a_tenth(real_data):
    assert_eps_stays(sources.CIFAR10(real_data), [v2.RandomHorizontalFlip()])
    assert_eps_stays(sources.MNIST(real_data), [])


@pytest.mark.parametrize("count", [50, 300])
def test_new_cifar10_images_have_about_the_training_images_energy(count, real_data):
    train, test = (sources.CIFAR10(real_data).load().splits[s].images for s in ("train", "test"))
    for mirror in (False, True):
        zca = ZCA(mirror=mirror).fit(train[:count])
        assert energy(zca(test[:1000])) < 1.3 * energy(zca(train[:count]))
