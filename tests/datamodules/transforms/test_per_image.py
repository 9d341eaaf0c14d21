import random

import kornia.augmentation as K
import numpy as np
import PIL.Image
import pytest
import torch
import torchvision.transforms as v1
from helpers import pictures, python
from PIL import ImageOps
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, Batched, PerImage, Pipeline, Standardize

IMAGES = pictures(8, (3, 8, 10))
UNIT = IMAGES / 255
TO_FLOATS = v2.ToDtype(torch.float32, scale=True)


class UpsideDown(v2.RandomHorizontalFlip):
    def forward(self, image):
        return image.flip(-2)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([UpsideDown()], UNIT.flip(-2)),
        ([PerImage(lambda x: 1 - x, takes="float")], 1 - UNIT),
        ([PerImage(lambda x: 255 - x, takes="uint8")], 1 - UNIT),
        ([PerImage(lambda x: x.mul_(0.5), takes="float")], UNIT / 2),
        ([PerImage(lambda x: (x / 255 - 0.5) / 0.25, takes="uint8")], (UNIT - 0.5) / 0.25),
        ([PerImage(lambda x: x[:, ::-1], takes="numpy")], UNIT.flip(-1)),
        ([PerImage(lambda x: np.array(x)[:, ::-1], takes="pillow")], UNIT.flip(-1)),
        ([PerImage(np.invert, takes="numpy"), ImageOps.mirror, v1.ToTensor()], 1 - UNIT.flip(-1)),
        ([v2.RandomApply([PerImage(lambda x: 1 - x, takes="float")], 1)], 1 - UNIT),
        ([ImageOps.invert], 1 - UNIT),  # only one form works
        ([lambda x: x >> 6 << 6], IMAGES // 64 * 64 / 255),
        ([lambda x: x + 0 * torch.rand_like(x) + 0.1], UNIT + 0.1),
        ([v2.RandomApply([lambda x: x >> 1], 1)], IMAGES // 2 / 255),
        ([v2.ToImage(), lambda x: 255 - x], 1 - UNIT),
        ([v1.ToTensor(), lambda x: 1 - x], 1 - UNIT),
        (
            [lambda x: (x * 1.2).clamp(0, 255).byte(), TO_FLOATS],
            (IMAGES * 1.2).clamp(0, 255).byte() / 255,
        ),
        ([lambda x: x.flip(-1), v2.Pad(1, 51)], v2.Pad(1, 0.2)(UNIT.flip(-1))),
        ([lambda x: x // 2, TO_FLOATS], IMAGES // 2 / 255),
        ([TO_FLOATS, PerImage(v1.RandomPosterize(2, 1))], IMAGES // 64 * 64 / 255),
        ([PerImage(v2.RandomSolarize(128, 1))], v2.RandomSolarize(128, 1)(IMAGES) / 255),
        ([ImageOps.invert, v1.ToTensor()], 1 - UNIT),
        (
            [ImageOps.mirror, v2.RandomVerticalFlip(1), ImageOps.invert, v2.ToImage()],
            1 - UNIT.flip(2, 3),
        ),
        ([ImageOps.invert, v1.PILToTensor(), v2.PILToTensor()], 1 - UNIT),
        ([np.array, lambda array: array[::-1], v1.ToTensor()], UNIT.flip(-2)),
        (
            [TO_FLOATS, v2.ToPILImage(), ImageOps.invert, v1.ToTensor(), lambda x: x / 2],
            (1 - UNIT) / 2,
        ),
        ([v2.RandomRotation((90, 90), expand=True)], UNIT.rot90(1, (2, 3))),
        ([v2.Pad(1, {torch.Tensor: 51})], v2.Pad(1, 0.2)(UNIT)),
        ([K.RandomHorizontalFlip(p=1)], UNIT.flip(-1)),
        ([Batched(K.RandomHorizontalFlip(p=1))], UNIT.flip(-1)),
        ([PerImage(v2.Pad(1, 51))], v2.Pad(1, 0.2)(UNIT)),
    ],
)
@pytest.mark.parametrize("storage", ["uint8", "floats"])
def test_foreign_steps_get_the_pixels_that_they_were_written_for(steps, expected, storage, device):
    images = (IMAGES if storage == "uint8" else UNIT).clone().to(device)
    kept = images.clone()
    torch.testing.assert_close(Pipeline(steps)(images).cpu(), expected)
    assert torch.equal(images, kept)


def test_a_pillow_compose_gives_torchvisions_result():
    on_pillow = [v1.ToPILImage(), v1.Resize(13), v1.RandomRotation((20, 20))]
    steps = v1.Compose([*on_pillow, v1.ToTensor(), v1.Normalize(0.5, 0.2)])
    pipeline = Pipeline(steps)
    torch.testing.assert_close(pipeline(IMAGES), torch.stack([steps(image) for image in IMAGES]))
    assert "Resize on Pillow" in str(pipeline)


@pytest.mark.parametrize("varying", [v2.RandomResize(9, 20), v2.RandomApply([v2.Pad(2)])])
def test_sizes_may_differ_until_a_later_step_evens_them(varying):
    assert Pipeline([varying, v2.Resize((5, 6))])(IMAGES).shape == (8, 3, 5, 6)
    with pytest.raises(ValueError, match="make no batch"):
        Pipeline([varying])(IMAGES)


@pytest.mark.parametrize("draw", [lambda: torch.rand(()).item(), np.random.rand, random.random])
def test_foreign_randomness_is_seeded_for_the_batch_and_leaves_no_trace(draw):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before, steps = states(), [TO_FLOATS, lambda x: x * 0 + draw(), v2.RandomCrop(4)]
    pipeline = Pipeline(steps, seed=3)
    first, second = pipeline(IMAGES), pipeline(IMAGES)
    assert len(torch.cat([first, second]).unique()) == 16
    assert torch.equal(Pipeline(steps, seed=3)(IMAGES), first)
    assert states() == before


def test_a_container_that_holds_more_than_mixers_gets_the_whole_batch_and_its_labels():
    labels = torch.arange(8) % 4
    images = (labels * 85).byte().view(8, 1, 1, 1).expand(8, 3, 8, 8)
    step = v2.RandomApply([v2.RandomVerticalFlip(), v2.MixUp(num_classes=4, alpha=9.0)], 1)
    mixed, soft = Pipeline([step])(images, labels)
    assert 0 < soft.max() < 1
    torch.testing.assert_close(mixed.mean((1, 2, 3)), soft @ torch.arange(4.0) / 3)


def test_printing_shows_backends_and_fusion_and_one_line_names_a_fallback(caplog):
    fitted = [Standardize().fit(IMAGES), ZCA().fit(IMAGES)]
    caplog.clear()
    pipeline = Pipeline([v2.RandomRotation(9), v2.RandomHorizontalFlip(), v2.JPEG(50), *fitted])
    pipeline(IMAGES), pipeline(IMAGES)
    assert str(pipeline).splitlines() == [
        "batched     RandomRotation + RandomHorizontalFlip (fused)",
        "per image   JPEG on uint8",
        "batched     scale to 0–1 + Standardize + ZCA (fused)",
    ]
    assert [message.split()[0] for message in caplog.messages] == ["JPEG"]


def test_a_step_that_always_fails_is_named():
    def broken(image):
        raise KeyError("no such thing")

    with pytest.raises(ValueError, match=r"broken fails .* 'no such thing'"):
        Pipeline([broken])(IMAGES)


def test_only_steps_before_to_tensor_get_pillow_images():
    seen = {"before": set(), "after": set()}

    def spy(name):
        return lambda image: seen[name].add(type(image)) or image

    Pipeline([spy("before"), v1.ToTensor(), spy("after")])(IMAGES)
    assert seen == {"before": {PIL.Image.Image}, "after": {torch.Tensor}}


def test_transforms_alone_import_no_framework_and_change_no_global_state():
    python("""
import sys, torch
def state():
    b = torch.backends
    levels = [s.fp32_precision for s in (b.cuda.matmul, b.mkldnn.matmul, b.cudnn.conv)]
    return levels, torch.get_rng_state().tolist(), torch.get_num_threads()
images = torch.rand(40, 3, 4, 4)
before = state()
from torchvision.transforms import v2
from whitelight.datamodules import ZCA, Pipeline, preset
Pipeline([v2.RandomCrop(4, 1), v2.GaussianNoise(), ZCA().fit(images)], seed=0)(images)
Pipeline([v2.CenterCrop(2)])(images), preset("kip")
assert state() == before
assert not {"lightning", "pytorch_lightning", "hydra", "omegaconf"} & set(sys.modules)
""")
