"""Random kernels against torchvision's functions, given the same draw."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from helpers import pictures
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import InterpolationMode, autoaugment, v2
from torchvision.transforms.v2 import functional as TF

from whitelight.datamodules.ops.devices import upload
from whitelight.datamodules.transforms import BatchGenerator, ImageKind, compile_lists
from whitelight.datamodules.transforms.kernels import color, noise, policies
from whitelight.datamodules.transforms.kernels.builder import Builder
from whitelight.datamodules.transforms.kernels.constants import Constants

NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR


def kernel_of(images, *steps):
    kind = ImageKind(tuple(images.shape[1:]), images.dtype, images.device)
    return compile_lists(kind, steps).stages[0].kernel


def run(kernel, images, *drawn):
    return kernel.apply(images, *upload(kernel.prepare(*drawn), images.device))


def gap(found, expected):
    """For each value, in 8-bit levels."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return (found.float() - expected.float()).abs() * (255 if found.is_floating_point() else 1)


def by_torchvision(step, image, name, magnitude):
    fill = step.fill and step.fill / (255 if image.is_floating_point() else 1)
    if isinstance(step, v2.Transform):
        options = step.interpolation, {"others": fill}
        return step._apply_image_or_video_transform(image, name, magnitude, *options)
    magnitude *= 255 if name == "Solarize" else 1
    return autoaugment._apply_op(image, name, magnitude, step.interpolation, fill and [fill])


@pytest.mark.parametrize(
    ("step", "bins", "channels", "dtype"),
    [
        *((t.TrivialAugmentWide(), 31, 3, torch.uint8) for t in (v1, v2)),
        *((t.RandAugment(interpolation=BILINEAR, fill=99), 31, 3, torch.uint8) for t in (v1, v2)),
        *((t.AutoAugment(fill=99), 10, 1, torch.uint8) for t in (v1, v2)),
        *((t.AugMix(), 10, 3, torch.uint8) for t in (v1, v2)),
        (v2.AutoAugment(interpolation=BILINEAR, fill=99), 10, 3, torch.float32),
    ],
)
def test_each_operation_of_a_policy_at_each_magnitude(step, bins, channels, dtype):
    image = TF.to_dtype(pictures(1, (channels, 30, 38))[0], dtype, scale=True)
    builder = Builder(image[None])
    operations = sorted(set(policies._operations(step, bins, builder)))
    table = policies._table(step, builder, operations)
    images = image.expand(len(operations), -1, -1, -1)
    results = run(table, images, np.arange(len(operations))[:, None])
    for (name, magnitude), found in zip(operations, results, strict=True):
        gaps = gap(found, by_torchvision(step, image, name, magnitude))
        if step.interpolation in (NEAREST, "nearest") and name.startswith(("Shear", "Rotate")):
            for nudge in (1 - 1e-4, 1 + 1e-4):  # halfway between two pixels, either is nearest
                nudged = by_torchvision(step, image, name, magnitude * nudge)
                gaps = gaps.minimum(gap(found, nudged))
            assert (gaps > 0).float().mean() < 0.002, (name, magnitude)
        elif dtype != torch.uint8 or name in ("Posterize", "Solarize", "Equalize", "Invert"):
            assert gaps.max() < 0.01, (name, magnitude)
        else:
            assert gaps.max() <= 1, (name, magnitude)
            # v1 sharpens by a sum that often lands just below a whole number, and rounds down.
            assert gaps.mean() < (0.12 if name != "Sharpness" else 0.5), (name, magnitude)


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(2, 70), st.integers(2, 70)),
    size=st.tuples(st.integers(2, 50), st.integers(2, 50)),
    mode=st.sampled_from(["nearest", "nearest-exact", "bilinear", "bicubic"]),
    antialias=st.booleans(),
    api=st.sampled_from([v1, v2]),
    as_floats=st.booleans(),
)
def test_resized_crops_and_the_flips_fused_into_them(shape, size, mode, antialias, api, as_floats):
    images, mode = torch.randint(256, (5, *shape), dtype=torch.uint8), InterpolationMode(mode)
    images = images / 255 if as_floats else images
    crop = api.RandomResizedCrop(size, interpolation=mode, antialias=antialias)
    kernel = kernel_of(images, crop, v2.RandomVerticalFlip(), v2.RandomHorizontalFlip())
    boxes, (down,), (across,) = drawn = kernel.draw(BatchGenerator([1]), len(images))
    for n, box in enumerate(np.concatenate(kernel._boxes(boxes), axis=1).tolist()):
        expected = api.functional.resized_crop(images[n], *box, size, mode, antialias)
        expected = expected.flip([1] * int(down[n]) + [2] * int(across[n]))
        gaps = gap(run(kernel, images, *drawn)[n], expected)
        # v2 resizes uint8 in fixed point, and rounds after each axis.
        assert gaps.max() <= (0.01 if as_floats else 2 if mode.value == "bicubic" else 1)


@pytest.mark.parametrize("changes", [(0, 1, 2, 3), (1, 3), (0, 1, 2), (3,)], ids=str)
def test_jitter_in_every_order(changes):
    step = v2.ColorJitter(**{color.CHANGES[n]: 0.5 for n in changes})
    count = math.factorial(len(changes))
    images = pictures(count) / 255
    kernel, luck = kernel_of(images, step), np.random.default_rng(0).random((count, len(changes)))
    assert sorted(kernel.orders) == list(permutations(range(len(changes))))
    results = run(kernel, images, (np.arange(count)[::-1] + 0.5) / count, luck)
    for n, expected in enumerate(images):
        for place in kernel.orders[-1 - n]:
            name = color.CHANGES[changes[place]]
            factor = luck[n, place] + (-0.5 if name == "hue" else 0.5)
            expected = getattr(TF, f"adjust_{name}")(expected, factor)  # noqa: PLW2901
        assert gap(results[n], expected).max() < 0.01


def test_perspective():
    images, luck = pictures(30, (3, 21, 30)) / 255, np.random.default_rng(0).random((30, 4, 2))
    results = run(kernel_of(images, v2.RandomPerspective(0.6, 1, fill=51)), images, luck)
    starts = np.array([[0, 0], [29, 0], [29, 20], [0, 20]])
    for image, own, found in zip(images, luck, results, strict=True):
        ends = np.abs(starts - np.floor(own * [10, 7]))
        expected = TF.perspective(image, starts.tolist(), ends.tolist(), fill=0.2)
        assert gap(found, expected).max() < 0.05


@pytest.mark.parametrize("mode", [NEAREST, BILINEAR])
def test_a_perspective_whose_corners_meet_gives_numbers(mode):
    images = pictures(2000, (1, 4, 4)) / 255
    kernel = kernel_of(images, v2.RandomPerspective(1, 1, mode))
    assert run(kernel, images, *kernel.draw(BatchGenerator([0]), len(images))).isfinite().all()


@pytest.mark.parametrize("api", [v1, v2])
def test_elastic(api, monkeypatch):
    images, step = pictures(1, (3, 21, 30)) / 255, api.ElasticTransform([30.0, 9.0], [1.0, 2.2])
    kernel, keys = kernel_of(images, step), np.array([[3, 4]], np.int32)
    shares = Constants(noise.SHARES)
    fields = iter(noise.keyed_noise(torch.Size([1, 2, 21, 30]), torch.tensor(keys), shares)[0])
    monkeypatch.setattr(torch, "rand", lambda *shape: next(fields)[None, None])
    assert gap(run(kernel, images, keys)[0], step(images[0])).max() < 0.01
