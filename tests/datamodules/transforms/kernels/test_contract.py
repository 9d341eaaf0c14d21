"""One contract for every kernel: torchvision's results, and torchvision's distributions."""

import random

import pytest
import scipy.stats
import second_device
import torch
import torchvision.transforms as v1
from helpers import pictures
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.transforms import InterpolationMode, v2

from whitelight.datamodules import (
    AlternatingFlip,
    ContrastNormalize,
    Cutout,
    FittedStep,
    Kernel,
    Pipeline,
)
from whitelight.datamodules.ops import blocks
from whitelight.datamodules.transforms import BatchGenerator, ImageKind, compile_lists
from whitelight.datamodules.transforms.kernels.builder import name_of
from whitelight.datamodules.transforms.kernels.contract import join
from whitelight.datamodules.transforms.kernels.registry import ADAPTERS, walk

SHAPE = (3, 9, 12)
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
NEAREST, NEAREST_EXACT = InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT
V1_MODULES = "transforms.transforms", "transforms.autoaugment"
MODES = ["constant", "edge", "reflect", "symmetric"]


def fixed_steps(t, fill):
    """Steps whose draws are pinned, so that every pixel can be compared."""
    return [
        t.RandomHorizontalFlip(1),
        t.RandomVerticalFlip(1),
        t.RandomHorizontalFlip(0),
        *(t.Pad([1, 2, 3, 4], fill, mode) for mode in MODES),
        t.Pad([2, 1]),
        *(t.RandomCrop((15, 16), [1, 2, 3, 4], fill=fill, padding_mode=mode) for mode in MODES),
        *(t.CenterCrop(size) for size in (4, (6, 7), (12, 5), (14, 15))),
        *(t.Resize(size, mode) for size in (5, (14, 7)) for mode in (BILINEAR, NEAREST)),
        *(t.RandomResizedCrop(size, (1, 1), (4 / 3, 4 / 3)) for size in (5, (20, 13), 120)),
        t.RandomResizedCrop(5, (2, 2), (0.5, 0.5), antialias=False),  # no try fits
        *(t.RandomRotation((a, a), fill=fill) for a in (17, -140, 180)),
        t.RandomRotation((25, 25), center=[2, 3]),
        *(t.RandomRotation((25, 25), BILINEAR, fill=value) for value in (0, fill)),
        *(
            t.RandomAffine((20, 20), None, (1.2, 1.2), (9, 9, -14, -14), mode, fill, [5, 3])
            for mode in (NEAREST, BILINEAR)
        ),
        *(
            t.ColorJitter(**{name: (f, f)})
            for name in ("brightness", "contrast", "saturation")
            for f in (0.4, 1.7)
        ),
        *(t.ColorJitter(hue=(turn, turn)) for turn in (-0.4, 0.13, 0.5)),
        t.Grayscale(),
        t.Grayscale(3),
        t.RandomGrayscale(1),
        t.RandomApply([t.RandomVerticalFlip(1), t.Grayscale(3)], 1),
        t.RandomChoice([t.RandomVerticalFlip(1), t.Grayscale(3)], [0, 1]),
        t.ConvertImageDtype(torch.float32),
        t.RandomResizedCrop((5, 17), (1, 1), (4 / 3, 4 / 3), NEAREST),
        t.GaussianBlur((3, 7), 1.5),
        t.GaussianBlur(17, 0.1),
        *(t.RandomAdjustSharpness(factor, 1) for factor in (0.13, 2.37)),
        t.RandomSolarize(fill, 1),
        t.RandomInvert(1),
        t.RandomAutocontrast(1),
        t.RandomPerspective(0, 1),
        t.RandAugment(0),
        t.RandomOrder([t.RandomInvert(1), t.RandomVerticalFlip(1)]),
    ]


def float_steps(t):
    matrix = torch.randn(324, 324, generator=torch.Generator().manual_seed(0)) / 18
    return [t.Normalize([0.1, 0.2, 0.3], [0.5, 1, 2]), t.LinearTransformation(matrix, matrix[0])]


def random_steps(t):
    return [
        t.RandomHorizontalFlip(0.3),
        t.RandomVerticalFlip(),
        t.RandomCrop(7),
        t.RandomCrop((9, 12), [1, 2, 3, 0], fill=200),
        t.RandomCrop((12, 10), pad_if_needed=True, padding_mode="reflect"),
        t.RandomResizedCrop(6),
        t.RandomResizedCrop((4, 7), (0.7, 1), (0.3, 1)),
        t.RandomRotation((-10, 50)),
        t.RandomAffine(15, (0.3, 0.1), (0.7, 1.3), (0, 20, -5, 30), fill=90),
        t.ColorJitter(0.8, 0.9, 0.7, 0.3),
        t.RandomGrayscale(0.3),
        t.RandomErasing(0.7, value=[250, 0, 9]),
        t.RandomErasing(1, (0.5, 0.9), (0.2, 0.6)),
        t.RandomApply([t.RandomRotation(40), t.RandomVerticalFlip()], 0.3),
        t.RandomChoice([t.RandomRotation(40), t.Grayscale(3), t.RandomCrop((9, 12), 2)], [3, 1, 2]),
        t.RandomResizedCrop((11, 5), interpolation=BICUBIC),
        t.RandomResizedCrop(7, interpolation=NEAREST_EXACT),
        t.ColorJitter(0.9, 0, 0.9),
        t.GaussianBlur((5, 3)),
        t.RandomPosterize(2, 0.3),
        t.RandomPerspective(0.7, 0.8, fill=200),
        t.ElasticTransform([9.0, 4.0], [0.6, 1.3], fill=30),
        t.TrivialAugmentWide(fill=200),
        t.RandAugment(3, 17, interpolation=BILINEAR),
        t.AugMix(7, 2, alpha=0.4),
        t.AutoAugment(t.AutoAugmentPolicy.CIFAR10),
    ]


TO_FLOATS = v2.ToDtype(torch.float32, scale=True)
FIXED = [
    *([step] for t in (v1, v2) for step in fixed_steps(t, 70)),
    *([TO_FLOATS, step] for t in (v1, v2) for step in [*fixed_steps(t, 0.3), *float_steps(t)]),
    *([t.Pad(6, 0, "reflect"), t.RandomEqualize(1)] for t in (v1, v2)),  # it needs 256 pixels
    [TO_FLOATS, v2.Pad(6, 0, "reflect"), v2.RandomEqualize(1)],
    *([TO_FLOATS, v2.RandomPosterize(bits, 1)] for bits in (0, 3, 8)),
    [v2.Pad(2, (9, 99, 199)), v2.RandomRotation((30, 30), fill=50), v2.CenterCrop(15)],
    [
        v2.ToImage(),
        v2.ToPureTensor(),
        nn.Identity(),
        TO_FLOATS,
        v2.ToDtype(torch.uint8, scale=True),
        v2.Pad(1, 9),
    ],
]
RANDOM = [
    *([step] for t in (v1, v2) for step in random_steps(t)),
    [v2.AutoAugment(v2.AutoAugmentPolicy.IMAGENET)],
    [v2.AutoAugment(v2.AutoAugmentPolicy.SVHN)],
    [v2.AugMix(10, 1, 2, all_ops=False)],
    [TO_FLOATS, v2.AugMix(mixture_width=1, fill=0.9)],
    [v2.RandomPerspective(0.4, 1, NEAREST)],
    [v2.ElasticTransform(3.0, 0.0, NEAREST, 99)],
    [
        v2.RandomResizedCrop((6, 8), (0.1, 0.3)),
        v2.RandomHorizontalFlip(0.8),
        v2.RandomVerticalFlip(0.3),
    ],
    [
        v2.RandomOrder(
            [
                v2.RandomApply([v2.RandomOrder([v1.RandomInvert(0.9), v1.RandomErasing(1)])], 0.8),
                v2.RandomChoice([v2.RandomSolarize(99), v2.RandomRotation(40)]),
                v2.Compose([v2.Pad(2), v2.RandomCrop((9, 12))]),
            ]
        )
    ],
    [Cutout(4, 30)],
    [Cutout(5)],
    [TO_FLOATS, v2.GaussianNoise(0.1, 0.4)],
    [TO_FLOATS, v2.GaussianNoise(0.1, 0.4, clip=False)],
    [TO_FLOATS, v2.RandomErasing(value="random")],
    [TO_FLOATS, v1.RandomErasing(value="random")],
    [TO_FLOATS, v2.RandomApply([v2.GaussianNoise()])],
    [v2.RandomRotation(30), v2.RandomHorizontalFlip(), v2.RandomCrop(8, 3), v2.RandomErasing()],
]


def label(steps):
    return "-".join(type(step).__name__ for step in steps)


def by_torchvision(steps, images):
    random.seed(0)
    return torch.stack([TO_FLOATS(v1.Compose(steps)(image)) for image in images])


def by_kernels(steps, images):
    pipeline = Pipeline(steps, seed=0)
    kept = images.clone()
    result = pipeline(images)
    assert "per image" not in str(pipeline)
    assert torch.equal(images, kept)
    return result.cpu()


def test_the_contract_covers_every_kernel():
    elsewhere = {AlternatingFlip, ContrastNormalize, FittedStep, Kernel, v2.MixUp, v2.CutMix}
    from_pillow = {v1.ToTensor, v2.ToTensor, v1.PILToTensor, v2.PILToTensor}  # in test_per_image
    assert set(ADAPTERS) == {type(step) for step in walk([FIXED, RANDOM])} | elsewhere | from_pillow


# The simulated device is left to the test of a pass, which shows that it gives the CPU's results.
on_real_devices = pytest.mark.parametrize(
    "device", ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.mps.is_available()]
)


@on_real_devices
@pytest.mark.parametrize("steps", FIXED, ids=label)
def test_results(steps, device):
    images = pictures(6, SHAPE)
    images[0, :, :3] = torch.tensor([0, 128, 255])[:, None]  # grey pixels have no hue
    found, expected = by_kernels(steps, images.to(device)), by_torchvision(steps, images)
    assert found.shape == expected.shape
    difference = (found - expected).abs()
    # On 8 bits a rounding may fall the other way, and torchvision's resize rounds twice.
    often = "Resize" in label(steps) or isinstance(steps[0], v1.RandomAdjustSharpness)
    assert difference.max() <= (1e-4 if steps[0] is TO_FLOATS else 1.01 / 255)
    assert (difference > 1e-4).float().mean() < (0.35 if often else 0.05)


@pytest.mark.slow
@on_real_devices
@pytest.mark.parametrize("steps", RANDOM, ids=label)
def test_distributions(steps, device):
    images = pictures(1, SHAPE).expand(5000, -1, -1, -1)
    found, expected = by_kernels(steps, images.to(device)), by_torchvision(steps, images[:800])
    assert found.shape[1:] == expected.shape[1:]
    for power in (1, 2):  # each pixel's first two moments, within five standard errors
        ours, theirs = ((x - found.mean(0)) ** power for x in (found, expected))
        variance = torch.maximum(ours.var(0), theirs.var(0))  # few images may miss a rare value
        standard_error = (variance / len(ours) + variance / len(theirs)).sqrt()
        assert ((ours.mean(0) - theirs.mean(0)).abs() <= 5 * standard_error + 1e-3).all()


def compiled_for(images, steps):
    return compile_lists(ImageKind(tuple(images.shape[1:]), images.dtype, images.device), steps)


# v1's steps have the same kernels.
ONE_OF_EACH = [s for s in FIXED + RANDOM if not type(s[-1]).__module__.endswith(V1_MODULES)]


@pytest.mark.parametrize("steps", ONE_OF_EACH, ids=label)
def test_a_pass_on_the_device_gives_the_cpus_batches_for_one_upload_and_no_wait(steps):
    images = pictures(24, SHAPE)
    on_device = images.to(second_device.DEVICE)
    here, there = compiled_for(images, steps), compiled_for(on_device, steps)
    parts = images.split(9)
    expected = torch.cat([here(part, BatchGenerator([n])) for n, part in enumerate(parts)])
    drawn = join([there.draw(BatchGenerator([n]), len(part)) for n, part in enumerate(parts)])
    there.apply(on_device, None, drawn)  # a fused map sends its constants at the first call
    with second_device.counting() as counts:
        found, _ = there.apply(on_device, None, drawn)
    assert counts["uploads"] <= 1
    assert counts["waits"] == 0
    difference = (found.cpu() - expected).abs()
    assert difference.max() <= 1.01 / 255  # a product of another size may round the other way
    assert (difference > 1e-5).float().mean() < (0.2 if "Resize" in label(steps) else 1e-3)


@pytest.mark.parametrize("steps", ONE_OF_EACH, ids=label)
def test_blocks_change_nothing(steps, monkeypatch):
    images = pictures(23, SHAPE)
    compiled = compiled_for(images, steps)
    whole = compiled(images)
    monkeypatch.setattr(blocks, "VALUES_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    assert torch.equal(compiled(images), whole)


@pytest.mark.parametrize(
    "step",
    [
        *(v2.RandomCrop(9, 2, fill=9), v2.RandomRotation(30, BILINEAR), v2.RandomResizedCrop(7)),
        *(v2.ColorJitter(0.4, 0.4, 0.4, 0.3), v2.RandomGrayscale(0.5), v2.GaussianBlur(3)),
        *(v2.RandomAdjustSharpness(2), v2.RandomAutocontrast(), v2.RandomPerspective()),
        *(v2.GaussianNoise(), v2.RandomErasing(), v2.ElasticTransform(5.0, 1.0)),
    ],
    ids=name_of,
)
def test_gradients_are_those_of_finite_differences(step):
    images = (torch.rand(16, *SHAPE) / 2 + 0.25).requires_grad_()
    compiled, direction = compiled_for(images, [step]), torch.randn(16, *SHAPE)
    results = compiled(images)
    weights = torch.randn_like(results)
    (results * weights).sum().backward()
    above, below = (compiled(images.detach() + h * direction) for h in (1e-4, -1e-4))
    expected = ((above - below) * weights).sum((1, 2, 3)) / 2e-4
    gaps = (images.grad * direction).sum((1, 2, 3)) - expected
    assert gaps.abs().median() < 0.01 * expected.abs().median()  # a few images meet a kink


@pytest.mark.parametrize(
    "step",
    [
        *(v2.ColorJitter(0, (1.3, 1.3), 0.5, 0.5), v2.RandomAutocontrast(1), v2.RandomEqualize(1)),
        *(v2.GaussianBlur(5, 1), v2.RandomAdjustSharpness(0.37, 1), v2.RandomGrayscale(1)),
        v2.RandomResizedCrop(30, (1, 1), (1, 1), BICUBIC),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("shape", [(1, 20, 20), (1, 3, 3)], ids=str)
def test_grey_and_constant_images(step, shape):
    images = pictures(4, shape)
    images[0], images[1], images[2] = 0, 77, 255
    assert (by_kernels([step], images) - by_torchvision([step], images)).abs().max() <= 1.01 / 255


@pytest.mark.parametrize("step", [v2.Resize(5), v2.Normalize([0.5], [0.2])], ids=name_of)
def test_an_order_that_changes_what_its_steps_get_runs_image_by_image(step):
    pipeline = Pipeline([TO_FLOATS, v2.RandomOrder([step, v2.RandomHorizontalFlip()])])
    pipeline(pictures(2, SHAPE))
    assert "per image" in str(pipeline)


def test_noise_is_normal_and_independent():
    pipeline = Pipeline([v2.GaussianNoise(0, 1, clip=False)], seed=0)
    noise = pipeline(torch.zeros(2000, 1, 15, 15))
    samples = (pipeline(torch.zeros(100, 1, 15, 15)).flatten() for _ in range(60))
    chances = [scipy.stats.kstest(sample, "norm").pvalue for sample in samples]
    assert scipy.stats.kstest(chances, "uniform").pvalue > 0.01
    for rows in (noise.flatten(1), noise.flatten(1).T):  # between images, and between pixels
        for values in (rows, rows.square()):
            pairs = torch.corrcoef(values)[~torch.eye(len(rows), dtype=torch.bool)]
            assert pairs.std() == pytest.approx(rows.shape[1] ** -0.5, rel=0.03)
            assert pairs.abs().max() < 8 * rows.shape[1] ** -0.5


INDEX_MAPS = st.one_of(
    st.builds(v2.RandomHorizontalFlip),
    st.builds(v2.RandomVerticalFlip),
    st.builds(v2.RandomRotation, st.integers(0, 180), fill=st.integers(0, 255)),
    st.builds(v2.Pad, st.integers(0, 3), st.integers(0, 255), st.sampled_from(MODES)),
    st.builds(
        v2.RandomCrop, st.integers(1, 9), st.integers(0, 2), st.just(True), st.integers(0, 255)
    ),
    st.builds(v2.RandomErasing, value=st.integers(0, 255)),
    st.builds(Cutout, st.integers(1, 5), st.integers(0, 255)),
)


@given(
    steps=st.lists(INDEX_MAPS, min_size=2, max_size=5),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 9)),
    as_floats=st.booleans(),
)
def test_fused_maps_equal_the_maps_one_by_one(steps, shape, as_floats):
    images = torch.randint(256, (7, *shape), dtype=torch.uint8)
    one_by_one, rng = images / 255, BatchGenerator([1])
    for step in steps:
        one_by_one = compiled_for(one_by_one, [step])(one_by_one, rng)
    images = images / 255 if as_floats else images
    fused = compiled_for(images, steps)
    assert len(fused.stages[0].names) == len(steps)
    torch.testing.assert_close(fused(images, BatchGenerator([1])), one_by_one)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([v2.RandomCrop(20)], "larger than the images"),
        ([v2.Pad(1, 0.5)], "8-bit units"),
        ([TO_FLOATS, v2.Pad(1, 128)], "pixels are 0–1"),
        ([v2.ToDtype(torch.float32)], "scale=True"),
        ([v2.Normalize([0, 0], [1, 1])], "3 channels"),
        ([v2.RandomHorizontalFlip], "pass an instance"),
        (["flip"], "must be a transform"),
        ([AlternatingFlip()], "DataModule"),
        ([v2.RandomSolarize(0.5)], "8-bit units"),
        ([TO_FLOATS, v2.RandomSolarize(128)], "pixels are 0–1"),
        ([v2.RandomPosterize(9)], "from 0 to 8"),
        ([v2.RandomAdjustSharpness(-1)], "negative"),
        ([v2.RandAugment(magnitude=31)], "from 0 to 30"),
        ([v2.GaussianBlur(19)], "too wide"),
        ([v2.ElasticTransform()], "too wide"),
        *(
            ([v2.Normalize([0.5], [0.2]), step], "would destroy")
            for step in (
                *(v2.RandomInvert(), v2.RandomEqualize(), v2.RandomAutocontrast(), v2.AugMix()),
                *(v2.RandomSolarize(0.5), v2.RandomPosterize(4), v2.RandomAdjustSharpness(2)),
                *(v2.RandAugment(), v1.AutoAugment(), v2.RandomOrder([v1.TrivialAugmentWide()])),
            )
        ),
    ],
)
def test_senseless_lists_name_their_cause(steps, cause):
    with pytest.raises(ValueError, match=cause):
        Pipeline(steps)(pictures(2, SHAPE))
