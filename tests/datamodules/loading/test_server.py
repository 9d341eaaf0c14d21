import logging
import pickle

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from helpers import (
    collect,
    error,
    numbered,
    numbers,
    pictures,
    reference_standardize,
    reference_zca,
    toy_source,
    unit,
)
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, AlternatingFlip, ImageDataModule, Standardize, sources
from whitelight.datamodules.ops.stratify import stratified_split

AUGMENT = [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(8, padding=2)]


def test_an_epoch_serves_each_image_once_and_evaluation_is_in_order():
    data = ImageDataModule(numbered(), batch_size=10, val_size=20)
    first, second, val = (numbers(data.batches(split)) for split in ("train", "train", "val"))
    assert first != second
    assert sorted(first) == sorted(second) == numbers(data.batches("train", augment=False))
    assert val == sorted(set(range(103)) - set(first))
    assert numbers(data.batches("test")) == list(range(11))
    assert [len(labels) for _, labels in data.batches("train")] == [10] * 8 + [3]
    for images, labels in data.batches("train"):
        assert torch.equal((images[:, 0, 0, 0] * 255).round().long() % 3, labels)


def test_drop_last_applies_to_training_only():
    data = ImageDataModule(numbered(), batch_size=10, val_size=0, drop_last=True)
    assert (len(data.batches("train")), len(numbers(data.batches("train")))) == (10, 100)
    assert len(numbers(data.batches("test"))) == 11


def test_looping_twice_over_the_same_batches_gives_two_epochs():
    kept, fresh = ImageDataModule(numbered()).batches("train"), ImageDataModule(numbered())
    assert [numbers(kept), numbers(kept)] == [numbers(fresh.batches("train")) for _ in range(2)]


def test_the_seed_decides_the_batches_but_not_the_split():
    one, same, other = (ImageDataModule(toy_source(), augment=AUGMENT, seed=s) for s in (1, 1, 2))
    batches = [collect(data.batches("train"))[0] for data in (one, same, other)]
    assert torch.equal(batches[0], batches[1])
    assert not torch.equal(batches[0], batches[2])
    assert torch.equal(collect(one.batches("val"))[0], collect(other.batches("val"))[0])


@given(sizes=st.lists(st.integers(2, 60), min_size=2, max_size=6), share=st.floats(0.01, 0.5))
def test_the_split_is_stratified(sizes, share):
    labels = torch.from_numpy(
        np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    )
    kept, held_out = stratified_split(labels, share)
    assert sorted([*kept.tolist(), *held_out.tolist()]) == list(range(len(labels)))
    assert len(held_out) == max(1, round(share * len(labels)))
    assert (
        labels[held_out].bincount(minlength=len(sizes)) - share * torch.tensor(sizes)
    ).abs().max() < 2
    assert len(labels[kept].unique()) == len(sizes)


@pytest.mark.parametrize("flip", [0.5, 0.0])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("shape", [(3, 5, 7), (1, 6, 6)])
def test_statistics_come_from_the_training_split_alone(flip, layout, shape, device):
    source = toy_source(400, shape)
    raw = ImageDataModule(source, val_size=0.3)
    train, val = (
        collect(raw.batches(s, augment=False))[0].double().numpy() for s in ("train", "val")
    )
    expected = reference_zca(
        *(reference_standardize(train, x) for x in (train, val)), 1e-4, mirror=bool(flip)
    )
    steps = {"augment": [v2.RandomHorizontalFlip(flip)], "preprocess": [Standardize(), ZCA(1e-4)]}
    data = ImageDataModule(source, val_size=0.3, memory_format=layout, **steps)
    with torch.autocast(device.type):
        images, labels = next(data.batches("val", device))
    assert error(images, expected) < 1e-4
    assert images.device.type == labels.device.type == device.type
    assert images.stride() == torch.empty(images.shape, memory_format=layout).stride()


def test_fitting_on_augmented_images_keeps_training_batches_white():
    def energy(fit_on):
        data = ImageDataModule(
            toy_source(3000), augment=AUGMENT, preprocess=[ZCA(1e-5, fit_on=fit_on)]
        )
        return collect(data.batches("train"))[0].square().mean()

    assert energy("augmented") == pytest.approx(1, abs=0.1)
    assert energy("clean") > 5


def test_eval_transform_takes_the_place_of_augment():
    source = toy_source()
    steps = {"augment": v1.Compose([v1.RandomCrop(6), v1.ToTensor()]), "preprocess": [ZCA()]}
    data = ImageDataModule(source, eval_transform=[v2.CenterCrop(6)], **steps)
    test = source.load().splits["test"].images
    assert data.shape == (3, 6, 6)
    torch.testing.assert_close(
        collect(data.batches("test"))[0], steps["preprocess"][0](test[..., 1:7, 1:7])
    )
    torch.testing.assert_close(collect(data.batches("test"))[0], data.preprocessor()(test))
    with pytest.raises(ValueError, match=r"fitted for shape \(3, 6, 6\)"):
        ImageDataModule(source, **steps).setup()


@pytest.mark.parametrize("stream", [False, True])
def test_whitening_first_fills_with_the_mean(stream):
    source, calls = toy_source(), []
    train = unit(source.load().splits["train"].images)
    expected = np.pad(reference_zca(train, train, 0.1), [(0, 0), (0, 0), (1, 1), (1, 1)])
    preprocess = [v1.ToTensor(), lambda x: calls.append(1) or x, ZCA(0.1)]
    options = {"augment_first": False, "val_size": 0, "stream": stream}
    data = ImageDataModule(source, augment=[v2.Pad(1)], preprocess=preprocess, **options)
    order = np.random.default_rng([0, 0]).permutation(200)
    assert error(collect(data.batches("train"))[0], expected[order]) < 1e-5
    calls.clear()
    collect(data.batches("train"))
    assert len(calls) == (200 if stream else 0)  # whitened once, where it may be kept


def test_random_preprocessing_is_not_frozen_by_whitening_first():
    preprocess = [Standardize(), v2.GaussianNoise(clip=False)]
    data = ImageDataModule(numbered(), preprocess=preprocess, augment_first=False)
    first, second = (collect(data.batches("train"))[0].flatten().sort().values for _ in range(2))
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    "step",
    [
        v2.ColorJitter(0.2),
        v2.GaussianNoise(),
        v2.RandomApply([v2.ColorJitter(0.2)], 0.01),
        v2.RandAugment(),
        v1.RandomEqualize(0.001),
        v2.ToPILImage(),
        lambda x: x.clamp(0, 1),
    ],
)
def test_steps_that_would_destroy_whitened_images_are_refused(step):
    with pytest.raises(ValueError, match="augment_first=True"):
        ImageDataModule(
            toy_source(), augment=[step], preprocess=[ZCA()], augment_first=False
        ).setup()


def test_streamed_batches_equal_resident_ones(tmp_path, device):
    np.save(tmp_path / "x_train.npy", pictures(300).permute(0, 2, 3, 1).numpy())
    np.save(tmp_path / "y_train.npy", np.arange(300) % 3)

    def epoch(stream):
        steps = {"augment": AUGMENT, "preprocess": [ZCA()], "cache_dir": tmp_path / str(stream)}
        data = ImageDataModule(sources.Arrays(path=tmp_path), batch_size=32, stream=stream, **steps)
        return collect(data.batches("train", device))

    torch.testing.assert_close(epoch(True), epoch(False), rtol=0, atol=0)


def test_alternating_flips_show_each_image_both_ways():
    images = torch.stack([torch.arange(200), torch.full((200,), 255)], 1).byte().view(200, 1, 2)
    data = ImageDataModule(
        sources.Arrays((images, torch.arange(200) % 2)), augment=[AlternatingFlip()], val_size=0
    )
    first, second, third = (set(numbers(data.batches("train"))) - {255} for _ in range(3))
    assert 70 < len(first) < 130
    assert second == set(range(200)) - first
    assert third == first


def test_mixup_gives_soft_labels_in_training_only():
    data = ImageDataModule(toy_source(), augment=[v2.MixUp(num_classes=4)], preprocess=[ZCA()])
    assert next(data.batches("train"))[1].shape == (180, 4)
    assert next(data.batches("val"))[1].shape == (20,)


def test_two_datamodules_may_share_step_objects():
    steps = [Standardize(), ZCA()]
    first, second = (ImageDataModule(toy_source(seed=seed), preprocess=steps) for seed in (0, 1))
    first.setup(), second.setup()
    alone = ImageDataModule(toy_source(seed=0), preprocess=[Standardize(), ZCA()])
    for twin in (first, pickle.loads(pickle.dumps(first))):
        assert torch.equal(collect(twin.batches("test"))[0], collect(alone.batches("test"))[0])


def test_a_fallback_is_logged_once(caplog):
    data = ImageDataModule(toy_source(), augment=[v2.JPEG(50)], preprocess=[ZCA()])
    with caplog.at_level(logging.WARNING, "whitelight"):
        collect(data.batches("train")), collect(data.batches("train"))
    assert len(caplog.messages) == 1
    assert "per image   JPEG" in str(data)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"augment": [v2.Normalize([0.5], [1])]}, "put it in `preprocess`"),
        ({"augment": v1.Compose([v1.RandomApply([ZCA()])])}, "Put it in `preprocess`"),
        ({"eval_transform": [Standardize()]}, "Put it in `preprocess`"),
        ({"preprocess": [v2.RandomApply([ZCA()])]}, "directly"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 500, "drop_last": True}, "drop_last"),
        ({"val_size": 1.0}, "val_size"),
        ({"val_size": 199}, "val_size"),
        ({"seed": -1}, "seed"),
        ({"memory_format": "nhwc"}, "memory_format"),
    ],
)
def test_bad_arguments_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        ImageDataModule(toy_source(), **options).batches("train")


def test_missing_splits_and_devices_are_named():
    data = ImageDataModule(toy_source(), val_size=0)
    with pytest.raises(ValueError, match="no 'val' split"):
        data.batches("val")
    with pytest.raises(ValueError, match="'cuda:99' is not there"):
        data.batches("train", "cuda:99")
