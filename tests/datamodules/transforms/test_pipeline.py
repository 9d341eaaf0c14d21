import copy

import pytest
import torch
import torchvision.transforms as T
from helpers import collect, error, pictures, toy_source
from PIL import ImageOps
from torch import nn
from torchvision.transforms import v2

from whitelight.datamodules import (
    PCA,
    ZCA,
    ContrastNormalize,
    ImageDataModule,
    PatchZCA,
    Pipeline,
    Standardize,
)

IMAGES = pictures(40)
NORMALIZE = T.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])


def test_pipelines_without_a_seed_draw_differently_and_follow_torchs_seed():
    def views(seed):
        torch.manual_seed(seed)
        first, second = (Pipeline([v2.RandomCrop(8, 4)]) for _ in range(2))
        return torch.stack([each(IMAGES) for each in (first, second, copy.deepcopy(first))])

    assert len(views(0).unique(dim=0)) == 3
    assert torch.equal(views(0), views(0))
    assert not torch.equal(views(0), views(1))


def test_a_changed_setting_takes_effect():
    apply, mean = v2.RandomApply([v2.RandomVerticalFlip(1.0)], 0.0), torch.zeros(3)
    steps = T.Compose([apply, T.ToTensor(), T.Normalize(mean, 1)])
    pipeline = Pipeline(steps)
    torch.testing.assert_close(pipeline(IMAGES), IMAGES / 255)
    apply.p = 1.0
    torch.testing.assert_close(pipeline(IMAGES), IMAGES.flip(2) / 255)
    mean += 1
    torch.testing.assert_close(pipeline(IMAGES), IMAGES.flip(2) / 255 - 1)
    steps.transforms.append(T.CenterCrop(4))
    assert pipeline(IMAGES).shape == (40, 3, 4, 4)


def test_modules_follow_the_pipelines_mode():
    pipeline = Pipeline([T.ToTensor(), v2.RandomApply([nn.Dropout(0.5)], 1)])
    assert (pipeline(IMAGES) == 0).float().mean() == pytest.approx(0.5, abs=0.05)
    torch.testing.assert_close(pipeline.eval()(IMAGES), IMAGES / 255)


def test_an_empty_batch_stays_empty():
    steps = [v2.RandomGrayscale(), v2.RandomResizedCrop(5), lambda x: x.flip(1)]
    assert Pipeline(steps)(IMAGES[:0]).shape == (0, 3, 5, 5)


@pytest.mark.parametrize(
    "preprocess",
    [
        [],
        [Standardize(), ZCA()],
        [PCA()],
        [T.ToTensor(), NORMALIZE, PatchZCA(size=3)],
        [T.LinearTransformation(torch.eye(192).roll(1, 0) * 3, torch.full((192,), 0.5))],
        [Standardize(), v2.RandomErasing(0.001)],
    ],
)
def test_inverse_leads_back_to_pixels(preprocess, device):
    data = ImageDataModule(toy_source(), preprocess=preprocess)
    batch = collect(data.batches("test", device))[0]
    pixels = data.source.load().splits["test"].images / 255
    assert error(data.inverse(batch), pixels) < 1e-4
    assert error(data.preprocessor().inverse(batch), pixels) < 1e-4


def test_inverse_keeps_what_augmentation_did():
    steps = [ImageOps.mirror, T.RandomVerticalFlip(1.0), T.ToTensor(), NORMALIZE]
    pipeline = Pipeline(steps)
    assert error(pipeline.inverse(pipeline(IMAGES)), IMAGES.flip(2, 3) / 255) < 1e-6
    data = ImageDataModule(toy_source(), augment=steps, eval_transform=steps[2:], return_index=True)
    images, _, rows = next(data.batches("train"))
    expected = data.source.load().splits["train"].images[rows].flip(2, 3) / 255
    assert error(data.inverse(images), expected) < 1e-6


def centre(image):
    return image - image.mean()


@pytest.mark.parametrize("step", [ContrastNormalize(), centre])
def test_inverse_names_a_step_that_has_none(step):
    data = ImageDataModule(toy_source(), preprocess=[T.ToTensor(), step, ZCA()])
    with pytest.raises(ValueError, match=r"(ContrastNormalize|centre) has no inverse"):
        data.inverse(next(data.batches("test"))[0])


def test_a_fixed_blur_is_exported_for_any_batch_size_and_a_step_that_draws_is_refused():
    class Blurring(torch.nn.Module):
        def forward(self, images):
            return blur(images)

    images = torch.randint(256, (5, 3, 8, 9), dtype=torch.uint8)
    blur = Pipeline([v2.GaussianBlur(3, 1.0)]).for_export((3, 8, 9))
    sizes = [{0: torch.export.Dim("batch")}]
    exported = torch.export.export(Blurring(), (images[:2],), dynamic_shapes=sizes).module()
    torch.testing.assert_close(exported(images), blur(images))
    with pytest.raises(ValueError, match="can't be exported"):
        Pipeline([v2.RandomHorizontalFlip(1)]).for_export((3, 8, 9))
