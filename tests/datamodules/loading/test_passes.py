"""What an accelerator is asked for, and that its batches are the CPU's."""

import os
import random
import threading
import weakref

import numpy as np
import pytest
import second_device
import torch
from helpers import collect, numbered, numbers, pictures, toy_source
from second_device import DEVICE, counting
from torchvision.transforms import v2

from whitelight.datamodules import (
    ZCA,
    Batched,
    ImageDataModule,
    PerImage,
    Standardize,
    Views,
    sources,
)
from whitelight.datamodules.loading import passes, read_ahead

GEOMETRY = [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(8, padding=2)]
HEAVY = [v2.RandomResizedCrop(8), v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.RandomErasing()]
ROLL = PerImage(lambda image: image.roll(random.randrange(8), 2), takes="uint8")
CROP_AND_FLIP = [v2.RandomCrop(8, padding=1), v2.RandomHorizontalFlip()]
RECIPES = {
    "trivial": [*CROP_AND_FLIP, v2.TrivialAugmentWide()],
    "auto": [*CROP_AND_FLIP, v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10)],
    "rand": [*CROP_AND_FLIP, v2.RandAugment()],
    "simclr": [
        *(v2.RandomResizedCrop(8), v2.RandomHorizontalFlip()),
        *(v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), v2.RandomGrayscale(0.2)),
        v2.RandomApply([v2.GaussianBlur(3)]),
    ],
}
LISTS = {
    "rand": RECIPES["rand"],
    "simclr": RECIPES["simclr"],
    "geometry": GEOMETRY,
    "heavy": HEAVY,
    "noise": [v2.RandomApply([v2.GaussianNoise()]), v2.RandomErasing(value="random")],
    "mixing": [*GEOMETRY, v2.RandomChoice([v2.MixUp(), v2.CutMix()])],
    "per image first": [v2.RandomCrop(8, 2), ROLL, v2.RandomHorizontalFlip()],
    "per image later": [v2.MixUp(), lambda image: image * torch.rand(()).round()],
}


def whitened(source, augment, **options):
    return ImageDataModule(source, augment=augment, preprocess=[Standardize(), ZCA()], **options)


@pytest.fixture(scope="module")
def many_images():
    images = pictures(5000).repeat(10, 1, 1, 1)
    return sources.Arrays((images, torch.arange(50_000) % 10))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("augment", "split", "stream", "launches"),
    [
        (GEOMETRY, "train", False, 5),
        (HEAVY, "train", False, 25),
        (GEOMETRY, "train", True, 5),
        (GEOMETRY, "val", False, 1),
        (LISTS["mixing"], "train", False, 5),
        *(pytest.param(steps, "train", False, 25, id=name) for name, steps in RECIPES.items()),
    ],
)
def test_an_epoch_of_cifar10s_size_asks_little_of_the_device(
    augment, split, stream, launches, many_images, monkeypatch
):
    # The images are a sixteenth of CIFAR-10's, so this makes the same passes.
    monkeypatch.setattr(passes, "VALUES_PER_PASS", passes.VALUES_PER_PASS // 16)
    batches = whitened(many_images, augment, stream=stream).batches(split, DEVICE)
    with counting() as counts:
        count = sum(1 for _ in batches)
    assert count == {"train": 176, "val": 20}[split]
    assert 0 < counts["launches"] / count <= launches
    assert counts["uploads"] / count <= 0.5
    assert counts["waits"] == 0


@pytest.mark.parametrize("augment_first", [True, False])
def test_steps_that_run_image_by_image_never_make_the_device_wait(augment_first):
    augment = [v2.RandomCrop(8, 2), lambda image: image.flip(1), v2.RandomHorizontalFlip()]
    data = whitened(toy_source(400), augment, batch_size=10, augment_first=augment_first)
    collect(data.batches("train", DEVICE))
    with counting() as counts:
        count = sum(1 for _ in data.batches("train", DEVICE))
    assert (count, counts["waits"]) == (36, 0)
    assert counts["uploads"] <= 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", LISTS)
def test_batches_are_the_same_on_any_device_and_at_any_pass_size(name, stream, monkeypatch):
    def epoch(device, size):
        monkeypatch.setattr(passes, "BATCHES_PER_PASS", size)
        data = whitened(toy_source(), LISTS[name], batch_size=16, stream=stream)
        return [tensor.cpu() for tensor in collect(data.batches("train", device))]

    images, labels = epoch("cpu", 1)
    for size in (1, 5, 64):
        found, found_labels = epoch(DEVICE, size)
        assert torch.equal(found_labels, labels)
        differs = ((found - images).abs() > 1e-4).flatten(1).any(1)
        # After a resized crop, a pixel may round the other way.
        assert differs.sum() <= (3 if name in ("heavy", "simclr") else 0)


@pytest.mark.parametrize("name", LISTS)
def test_a_resume_within_a_pass_repeats_it_exactly(name, monkeypatch):
    monkeypatch.setattr(passes, "BATCHES_PER_PASS", 5)
    unbroken, resumed = (whitened(toy_source(), LISTS[name], batch_size=16) for _ in range(2))
    batches = unbroken.batches("train", DEVICE)
    for _ in range(7):
        next(batches)
    resumed.load_state_dict(unbroken.state_dict())
    rest = [[t.cpu() for t in collect(b)] for b in (batches, resumed.batches("train", DEVICE))]
    assert len(rest[0][0]) == 180 - 7 * 16
    torch.testing.assert_close(*rest, rtol=0, atol=0)


@pytest.mark.parametrize(
    "augment",
    [GEOMETRY, HEAVY, LISTS["noise"], Views(HEAVY, GEOMETRY), RECIPES["rand"], [v2.AugMix()]],
)
def test_a_pass_holds_at_most_64_bytes_for_each_of_its_values(augment, monkeypatch):
    monkeypatch.setattr(passes, "VALUES_PER_PASS", 2**18)
    data = whitened(toy_source(6000), augment, batch_size=100)
    next(data.batches("train", DEVICE))
    live, peaks, make = weakref.WeakSet(), [], second_device.OnDevice.__new__

    def tracked(cls, held):
        live.add(held.untyped_storage())
        peaks.append(sum(storage.nbytes() for storage in live))
        return make(cls, held)

    monkeypatch.setattr(second_device.OnDevice, "__new__", tracked)
    assert sum(1 for _ in data.batches("train", DEVICE)) == 54
    assert 4 * 2**18 < max(peaks) < 64 * 2**18


def test_only_the_callers_thread_touches_the_device(monkeypatch):
    threads, run = set(), second_device._run
    monkeypatch.setattr(
        second_device, "_run", lambda *args: threads.add(threading.get_ident()) or run(*args)
    )
    collect(whitened(toy_source(), GEOMETRY, stream=True).batches("train", DEVICE))
    assert threads == {threading.get_ident()}


def test_a_step_for_whole_batches_gets_one_batch_at_a_time():
    sizes = []
    step = Batched(lambda images: sizes.append(len(images)) or images)
    data = ImageDataModule(toy_source(), augment=[step], batch_size=50)
    batches = data.batches("train", DEVICE)
    sizes.clear()
    collect(batches)
    assert sizes[-4:] == [50, 50, 50, 30]


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: float(torch.rand(()))])
def test_the_number_of_workers_changes_nothing(draw, device):
    def epochs(workers):
        step = PerImage(lambda image: image.roll(int(8 * draw()), 2), takes="uint8")
        data = ImageDataModule(toy_source(), augment=[step], batch_size=16, num_workers=workers)
        return torch.cat([collect(data.batches("train", device))[0].cpu() for _ in range(2)])

    state = torch.get_rng_state()
    assert torch.equal(epochs(0), epochs(3))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_large_split_uses_a_worker_on_each_core(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(read_ahead, "FEWEST_IMAGES_FOR_WORKERS", 50)
    sign = PerImage(lambda image: torch.full_like(image, os.getpid() % 256), takes="uint8")
    data = ImageDataModule(numbered(), augment=[sign], batch_size=10)
    assert len(set(numbers(data.batches("train"))) - {os.getpid() % 256}) == 3


def test_a_step_with_its_own_generator_never_repeats_its_draws_in_workers():
    rng = np.random.default_rng(0)
    step = PerImage(lambda image: torch.full_like(image, rng.integers(256)), takes="uint8")
    data = ImageDataModule(numbered(), augment=[step], batch_size=10, num_workers=2)
    batches = [numbers([batch]) for _ in range(2) for batch in data.batches("train")]
    assert len(set(map(tuple, batches))) == len(batches)
