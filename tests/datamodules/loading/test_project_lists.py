"""A project's own pair of lists means what it means in torchvision."""

import random

import pytest
import torch
import torchvision.transforms as T
from helpers import collect, pictures, toy_source
from PIL import ImageEnhance, ImageFilter, ImageOps
from torch import nn
from torchvision.transforms import v2

from whitelight.datamodules import (
    ZCA,
    Batched,
    ContrastNormalize,
    ImageDataModule,
    PerImage,
    Standardize,
    sources,
)

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.247, 0.243, 0.262)
NORMALIZE, BICUBIC = T.Normalize(MEAN, STD), T.InterpolationMode.BICUBIC
END = [T.ToTensor(), NORMALIZE]
END_V2 = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
CROP_AND_FLIP = [T.RandomCrop(16, padding=2), T.RandomHorizontalFlip()]


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


class StrongAugment:
    def __call__(self, image):
        change = random.choice([ImageOps.autocontrast, ImageOps.equalize, ImageOps.solarize])
        return ImageEnhance.Brightness(change(image)).enhance(random.uniform(0.05, 0.95))


class MaskSquare:
    def __call__(self, image):
        top, left = random.randrange(12), random.randrange(12)
        image[:, top : top + 8, left : left + 8] = 0
        return image


class Holder:
    def __init__(self, *steps):
        self.transforms = T.Compose(steps)

    def __call__(self, image):
        return self.transforms(image)


SIMCLR = [
    T.RandomResizedCrop(16, (0.2, 1)),
    T.RandomHorizontalFlip(),
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
    T.RandomGrayscale(0.2),
]
# The training list, the evaluation list, and the steps that have no kernel.
PAIRS = {
    "cifar": ([*CROP_AND_FLIP, *END], END, []),
    "cifar, v2": ([v2.RandomCrop(16, 2), v2.RandomHorizontalFlip(), *END_V2], END_V2, []),
    "erasing": ([*CROP_AND_FLIP, *END, T.RandomErasing(0.9)], END, []),
    "cutout": ([*CROP_AND_FLIP, *END, MaskSquare()], END, ["MaskSquare"]),
    "autoaugment": ([*CROP_AND_FLIP, T.AutoAugment(T.AutoAugmentPolicy.CIFAR10), *END], END, []),
    "simclr": ([*SIMCLR, T.GaussianBlur(3), *END], END, []),
    "moco": ([*SIMCLR, T.RandomApply([blur]), *END], END, ["RandomApply"]),
    "fixmatch": (
        [
            T.RandomHorizontalFlip(),
            T.RandomCrop(16, 2, padding_mode="reflect"),
            StrongAugment(),
            *END,
        ],
        END,
        ["StrongAugment"],
    ),
    "timm": (
        [
            T.RandomResizedCrop(12, interpolation=BICUBIC),
            T.RandomHorizontalFlip(),
            T.RandAugment(2, 9, fill=[125, 123, 114]),
            T.ToTensor(),
            T.Normalize(torch.tensor(MEAN), torch.tensor(STD)),
            T.RandomErasing(0.25, value="random"),
        ],
        [T.Resize(14, BICUBIC), T.CenterCrop(12), *END],
        [],
    ),
    "held": ([Holder(*SIMCLR, *END)], [Holder(*END)], ["Holder"]),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_projects_lists_give_what_torchvision_gives(name):
    *lists, slow = PAIRS[name]
    train, evaluate = map(T.Compose, lists)
    images, labels = pictures(4, (3, 16, 16)).repeat(150, 1, 1, 1), torch.arange(600) % 4
    source = sources.Arrays((images, labels), (images[:4], labels[:4]))
    data = ImageDataModule(source, augment=train, eval_transform=evaluate, val_size=0)
    as_pillow = [T.ToPILImage()(image) for image in images]
    expected = torch.stack([evaluate(image) for image in as_pillow[:4]])
    torch.testing.assert_close(collect(data.batches("test"))[0], expected, rtol=0, atol=0.02)

    random.seed(0)
    found, expected = collect(data.batches("train"))[0], torch.stack(list(map(train, as_pillow)))
    for power in (1, 2):  # of each channel's values, within four standard errors
        ours, theirs = (x.pow(power).mean((2, 3)) for x in (found, expected))
        error = ((ours.var(0) + theirs.var(0)) / len(images)).sqrt()
        assert ((ours.mean(0) - theirs.mean(0)).abs() < 4 * error + 0.01).all()
    training = str(data).partition("evaluation")[0].splitlines()
    assert [line.split()[2] for line in training if "per image" in line] == slow


def standardize_each(image):
    return (image - image.mean()) / image.std()


ONE_SIDED = [
    END,
    [Holder(*CROP_AND_FLIP, *END)],
    [Holder(*SIMCLR, *END)],
    [T.ToTensor(), lambda x: x * 2 - 1],
    [T.ToTensor(), lambda x: x - 0.5],
    [T.ToTensor(), lambda x: x * 255],
    [T.ToTensor(), lambda x: x / 255],
    [T.ToTensor(), T.Lambda(standardize_each)],
    [T.ToTensor(), T.RandomApply([NORMALIZE], 0.5)],
    [T.ToTensor(), T.Normalize(0, 0.25)],
    [PerImage(lambda x: x.float(), takes="uint8")],
    [Batched(lambda x: (x - 0.5) / 0.25)],
    [ContrastNormalize()],
    [ZCA().fit(pictures(300, (3, 16, 16)))],
]


@pytest.mark.parametrize("steps", ONE_SIDED)
@pytest.mark.parametrize("side", ["augment", "eval_transform"])
def test_a_normalization_of_one_side_is_refused_however_it_is_wrapped(steps, side):
    data = ImageDataModule(
        toy_source(shape=(3, 16, 16)), preprocess=[Standardize()], **{side: steps}
    )
    with pytest.raises(ValueError, match="different scales"):
        data.setup()


@pytest.mark.parametrize("wrap", [list, lambda steps: [Holder(*steps)]])
def test_other_constants_on_each_side_are_refused(wrap):
    other = [T.ToTensor(), T.Normalize(MEAN, (0.2023, 0.1994, 0.2010))]
    lists = {"augment": wrap([*CROP_AND_FLIP, *END]), "eval_transform": wrap(other)}
    with pytest.raises(ValueError, match="different scales"):
        ImageDataModule(toy_source(shape=(3, 16, 16)), **lists).setup()


def test_a_normalization_after_whitening_is_refused_too():
    options = {"augment": [lambda x: x * 3], "preprocess": [ZCA()], "augment_first": False}
    with pytest.raises(ValueError, match="different scales"):
        ImageDataModule(toy_source(), **options).setup()


@pytest.mark.parametrize(
    "steps",
    [
        [T.ToTensor(), lambda x: x + torch.randn_like(x)],
        [T.ToTensor(), lambda x: x * 2 * torch.rand(())],
        [T.ToTensor(), lambda x: x + torch.rand(()) - 0.5],
        [T.ToTensor(), lambda x: 1 - x if random.random() < 0.5 else x],
        [T.ToTensor(), nn.Dropout(0.2)],
        [v2.GaussianNoise(0, 0.5, clip=False)],
        [T.ColorJitter((1.5, 2)), T.Pad(6), T.RandomCrop(16)],
        [StrongAugment(), T.ToTensor()],
    ],
)
def test_strong_augmentation_is_no_other_scale(steps):
    data = ImageDataModule(toy_source(shape=(3, 16, 16)), augment=steps)
    assert next(data.batches("train"))[0].shape == (180, 3, 16, 16)


@pytest.mark.parametrize("augment_first", [True, False])
@pytest.mark.parametrize(
    "steps",
    [
        [*CROP_AND_FLIP, *END],
        [T.RandomVerticalFlip(0.001), *END, T.RandomErasing(), v2.GaussianNoise(clip=False)],
        [*END, nn.Dropout(0.5)],
        [*END, Batched(nn.Dropout(0.5))],
        [v2.MixUp(), *END],
    ],
)
def test_random_steps_in_preprocess_reach_only_training_images(steps, augment_first):
    source = toy_source(shape=(3, 16, 16))
    data = ImageDataModule(source, preprocess=steps, augment_first=augment_first)
    test = source.load().splits["test"].images
    torch.testing.assert_close(collect(data.batches("test"))[0], NORMALIZE(test / 255))
    in_a_model = nn.Sequential(data.preprocessor()).train()
    torch.testing.assert_close(in_a_model(test), NORMALIZE(test / 255))
    first, second = (collect(data.batches("train"))[0].flatten().sort().values for _ in range(2))
    assert not torch.equal(first, second)
    assert all(step.training for step in steps if isinstance(step, nn.Module))


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop(12)],
        [Holder(*CROP_AND_FLIP, *END)],
        [blur, T.ToTensor()],
        [T.RandomApply([NORMALIZE])],
    ],
)
def test_a_random_step_that_evaluation_cannot_leave_out_is_refused(steps):
    with pytest.raises(ValueError, match="Move it to `augment`"):
        ImageDataModule(toy_source(shape=(3, 16, 16)), preprocess=steps).setup()


def test_a_step_that_only_looks_random_reaches_all_images():
    source = toy_source()
    data = ImageDataModule(source, preprocess=[T.RandomHorizontalFlip(1.0), T.RandomCrop(8)])
    expected = source.load().splits["test"].images.flip(3) / 255
    torch.testing.assert_close(collect(data.batches("test"))[0], expected)
