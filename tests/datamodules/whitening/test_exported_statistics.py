"""Files of statistics: large images, the steps before them, and both formats' frozen files."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import collect, error, pictures, reference_zca, toy_source, unit
from torchvision.transforms import v2

from whitelight.app.commands.export_stats import write_statistics
from whitelight.datamodules import (
    PCA,
    ZCA,
    ContrastNormalize,
    ImageDataModule,
    PatchZCA,
    Pipeline,
    Standardize,
    StoredWhitening,
    preset,
)

STORED = Path(__file__).parents[2] / "stored"
SUFFIXES = ["safetensors", "npz", "mat"]


def served(source, preprocess, **options):
    data = ImageDataModule(source, preprocess=preprocess, val_size=0, **options)
    return collect(data.batches("test"))[0]


@pytest.mark.parametrize(
    ("step", "suffix"),
    [
        *((ZCA(), suffix) for suffix in SUFFIXES),
        (ZCA(1e-5, mirror=True), "npz"),
        (ZCA(0), "npz"),
        (PCA(), "mat"),
        (PCA(components=4), "npz"),
        (PCA(components=40), "npz"),
    ],
    ids=str,
)
def test_statistics_of_large_images_load_as_a_step(step, suffix, device, tmp_path):
    source, path = toy_source(8, (3, 70, 65)), tmp_path / f"s.{suffix}"
    data = ImageDataModule(source, preprocess=[Standardize(), step], val_size=0)
    write_statistics(data, path)
    images = source.load().splits["train"].images
    expected, stored = data.preprocessor()(images), StoredWhitening(path)
    assert error(Pipeline([stored])(images.to(device)), expected) < 1e-4
    restored = stored.inverse(expected.to(device))
    if expected.shape == images.shape:
        assert error(restored, unit(images)) < 1e-4
    else:
        assert error(stored(restored), expected) < 1e-4
    assert path.stat().st_size < 3e6


def test_factors_follow_the_documented_formula(tmp_path):
    source = toy_source(8, (3, 70, 65))
    data = ImageDataModule(source, preprocess=[Standardize(), ZCA(mirror=True)], val_size=0)
    write_statistics(data, tmp_path / "s.npz")
    images = source.load().splits["test"].images
    with np.load(tmp_path / "s.npz") as file:
        mean, scale, vectors, gains = (file[k] for k in ("mean", "scale", "vectors", "gains"))
    z = (unit(images).reshape(50, -1) - mean) * scale.repeat(70 * 65)
    found = gains[-1] * z + (z @ vectors * (gains[:-1] - gains[-1])) @ vectors.T
    assert error(found, data.preprocessor()(images).flatten(1)) < 1e-5


@pytest.mark.parametrize("steps", [[Standardize()], [PatchZCA()], [ZCA(), Standardize()]], ids=str)
def test_other_linear_ends_are_exported(steps, tmp_path):
    source, options = toy_source(), {"eval_transform": [v2.CenterCrop(6)]}
    options["augment"] = [v2.RandomCrop(6)]
    data = ImageDataModule(source, preprocess=steps, val_size=0, **options)
    assert "CenterCrop(size=[6, 6])" in write_statistics(data, tmp_path / "s.npz").applies_to
    found = served(source, [*steps[:-1], StoredWhitening(tmp_path / "s.npz")], **options)
    assert error(found, collect(data.batches("test"))[0]) < 1e-5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_statistics_load_only_behind_the_steps_that_they_were_fitted_behind(suffix, tmp_path):
    source, other, path = toy_source(), toy_source(seed=1), tmp_path / f"kip.{suffix}"
    data = ImageDataModule(source, val_size=0, **preset("kip"))
    normalize, contrast = write_statistics(data, path).earlier_steps
    assert contrast == {"step": "ContrastNormalize", "scale": 1}
    same = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    same += [v2.Normalize(normalize["mean"], normalize["std"]), ContrastNormalize(1.0)]
    expected = collect(data.batches("test"))[0]
    for earlier in (same, [Standardize(), ContrastNormalize(1)]):
        assert error(served(source, [*earlier, StoredWhitening(path)]), expected) < 1e-4
    used = StoredWhitening(path).fit(expected)
    for images, earlier in (
        (source, []),
        (source, [ContrastNormalize(1)]),
        (source, [Standardize(), ContrastNormalize(55)]),
        (source, [v2.GaussianBlur(3, 1), *same]),
        (other, [Standardize(), ContrastNormalize(1)]),
    ):
        with pytest.raises(ValueError, match=r"must get .* Normalize\(mean=.*\(scale=1\)"):
            served(images, [*earlier, used])
    with pytest.raises(ValueError, match="must get"):
        used(pictures(2))


def test_a_pipeline_may_augment_before_statistics_but_not_rescale_otherwise(tmp_path):
    data = ImageDataModule(toy_source(), val_size=0, **preset("pylearn2"))
    write_statistics(data, tmp_path / "s.npz")
    stored, pixels = StoredWhitening(tmp_path / "s.npz"), pictures(4)
    expected, flip = data.preprocessor()(pixels.flip(3)), v2.RandomHorizontalFlip(1)
    assert error(Pipeline([flip, ContrastNormalize(55), stored])(pixels), expected) < 1e-4
    assert error(Pipeline([flip, stored])(ContrastNormalize(55)(pixels)), expected) < 1e-4
    for earlier, images in (
        ([], pixels),
        ([ContrastNormalize(1)], pixels / 255),
        ([v2.Normalize([0.5], [0.2]), ContrastNormalize(55)], pixels / 255),
    ):
        with pytest.raises(ValueError, match="must get"):
            Pipeline([*earlier, stored])(images)


def test_a_normalize_in_the_lists_for_training_and_evaluation_counts_too(tmp_path):
    source, path = toy_source(), tmp_path / "s.npz"
    normalize = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])]
    lists = {"augment": normalize, "eval_transform": normalize}
    data = ImageDataModule(source, preprocess=[ZCA()], val_size=0, **lists)
    write_statistics(data, path)
    found = served(source, [StoredWhitening(path)], **lists)
    assert error(found, collect(data.batches("test"))[0]) < 1e-4
    with pytest.raises(ValueError, match=r"must get .* after Normalize"):
        served(source, [StoredWhitening(path)])


def test_format_1_is_checked_by_the_steps_names():
    source, path = toy_source(20, (1, 5, 6)), STORED / "v1/statistics.npz"
    assert served(source, [StoredWhitening(path)]).isfinite().all()
    with pytest.raises(ValueError, match="must get pixels in 0-1:"):
        served(source, [Standardize(), StoredWhitening(path)])


def test_a_newer_format_is_refused(tmp_path):
    np.savez(tmp_path / "s.npz", whitelight_format="3")
    with pytest.raises(ValueError, match="newer whitelight"):
        StoredWhitening(tmp_path / "s.npz")(pictures(1))


@pytest.mark.parametrize("name", ["matrix.npz", *(f"factors.{suffix}" for suffix in SUFFIXES)])
def test_frozen_files_of_format_2(name):
    """They hold ZCA(0.1, mirror=True) behind ContrastNormalize(2), fitted on these images."""
    values = ContrastNormalize(2)(pictures(6, (1, 5, 7)))
    expected = reference_zca(*[values.double().numpy()] * 2, 0.1, mirror=True)
    step = StoredWhitening(STORED / f"v2/statistics_{name}")
    assert error(step(values), expected) < 1e-4
    step.check_earlier_steps([ContrastNormalize(2)])
    with pytest.raises(ValueError, match="must get"):
        step.check_earlier_steps([ContrastNormalize(3)])


def test_frozen_factors_of_pca():
    """They hold PCA(0.1), fitted on the first six images. The outputs are frozen beside them."""
    images, step = pictures(9, (1, 5, 7)), StoredWhitening(STORED / "v2/statistics_pca.npz")
    assert error(step(images), np.load(STORED / "v2/statistics_pca_outputs.npy")) < 1e-5
    white = reference_zca(unit(images[:6]), unit(images), 0.1).reshape(9, -1)
    assert error(step(images).flatten(1) @ step(images).flatten(1).T, white @ white.T) < 1e-5
