"""A function gets the form that it was written for, or is refused. Nothing is guessed."""

import os

import numpy as np
import pytest
import torch
import torchvision.transforms as T
from helpers import collect, pictures, toy_source
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as TF

from whitelight.datamodules import ImageDataModule, PerImage, Pipeline

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # else its import asks the network
import albumentations as A

IMAGES = pictures(6, (3, 8, 10))
SALT = torch.rand(3, 8, 10, generator=torch.Generator().manual_seed(0)) < 0.01
WRITTEN_FOR = {
    "uint8": [
        lambda x: (x / 255 - 0.5) / 0.25,
        lambda x: x.float() - 120,
        lambda x: (x / 255) ** (1 / 2.2),
        lambda x: 255 - x,
        lambda x: x // 64 * 64,
        lambda x: x.masked_fill(SALT, 255),
        lambda x: torch.where(x < 128, x, 255 - x),
        lambda x: (x * 1.2).clamp(0, 255).byte(),
        lambda x: torch.from_numpy(np.clip(x.numpy() * 1.2, 0, 255).astype(np.uint8)),
    ],
    "float": [
        lambda x: 1 - x,
        lambda x: x * 0.5,
        lambda x: x.masked_fill(SALT, 1),
        lambda x: (x > 0.5).float(),
        lambda x: (x * 255).byte(),
    ],
    "pillow": [lambda x: np.array(x)[:, ::-1].copy(), lambda x: np.array(x)[..., ::-1].copy()],
}
GIVE = {"uint8": lambda x: x, "float": lambda x: x / 255, "pillow": TF.to_pil_image}
CASES = [(form, step) for form, steps in WRITTEN_FOR.items() for step in steps]


@pytest.mark.parametrize(("form", "step"), CASES)
def test_a_step_whose_form_matters_needs_it_said(form, step):
    for ambiguous in ([step], [v2.RandomApply([step], 0.001)], [PerImage(step)], [T.Lambda(step)]):
        with pytest.raises(ValueError, match=r"PerImage\(step, takes="):
            Pipeline(ambiguous)(IMAGES)
    results = [TF.to_image(step(GIVE[form](image))) for image in IMAGES]
    expected = TF.to_dtype(torch.stack(results), torch.float32, scale=True)
    by_place = {
        "uint8": [T.PILToTensor(), step],
        "float": [T.ToTensor(), step],
        "pillow": [step, T.ToTensor()],
    }
    for steps in ([PerImage(step, takes=form)], by_place[form]):
        torch.testing.assert_close(Pipeline(steps)(IMAGES), expected)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x[..., 1:5, 2:6],
        lambda x: x.roll(2, -1),
        TF.horizontal_flip,
        lambda x: TF.adjust_brightness(x, 1.3),
        lambda x: TF.gaussian_blur(x, 3),
        lambda x: TF.resize(x, [5, 5]),
        lambda x: TF.rotate(x, 20),
    ],
)
def test_a_step_whose_form_makes_no_difference_just_runs(step):
    expected = torch.stack([step(image) for image in IMAGES / 255])
    torch.testing.assert_close(Pipeline([step])(IMAGES), expected, rtol=0, atol=1.01 / 255)


def test_deep_pixels_stay_deep_where_the_form_makes_no_difference():
    images = torch.rand(4, 1, 6, 6)
    assert torch.equal(Pipeline([lambda x: x.flip(1)])(images), images.flip(2))


def test_albumentations_takes_one_line():
    fixed = A.Compose([A.HorizontalFlip(p=1), A.InvertImg(p=1)])
    step = PerImage(lambda image: fixed(image=image)["image"], takes="numpy")
    torch.testing.assert_close(Pipeline([step])(IMAGES), 1 - IMAGES.flip(3) / 255)

    rotate = A.Compose([A.Rotate(p=1)])
    step = PerImage(lambda image: rotate(image=image)["image"], takes="numpy")
    data = ImageDataModule(toy_source(), eval_transform=[step], num_workers=2)
    assert not torch.equal(*(collect(data.batches("test"))[0] for _ in range(2)))


def test_a_wrong_form_is_named():
    with pytest.raises(ValueError, match="takes must be one of"):
        PerImage(abs, takes="bytes")
    with pytest.raises(ValueError, match="fails on these images"):
        Pipeline([PerImage(lambda x: x.flip(1), takes="pillow")])(IMAGES)
