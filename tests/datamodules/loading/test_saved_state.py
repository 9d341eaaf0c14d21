"""A checkpoint's statistics give the same batches elsewhere, or an error that names the cause."""

import io

import numpy as np
import pytest
import torch
from helpers import collect, pictures, toy_source
from recording import Recorder, make_trainer
from torchvision.transforms import v2

from whitelight.datamodules import (
    ZCA,
    ContrastNormalize,
    ImageDataModule,
    PerImage,
    Select,
    Standardize,
    Views,
    sources,
)


def saved(data):
    torch.save(data.state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def powered(power):
    return {"preprocess": [PerImage(lambda x: x**power, takes="float"), ZCA()]}


def named(*names):
    return {"source": sources.Arrays((pictures(60), np.resize(names, 60)))}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (
            {"preprocess": [ContrastNormalize(55), ZCA()]},
            {"preprocess": [ContrastNormalize(1), ZCA()]},
            "ContrastNormalize scale was 55, and is 1",
        ),
        ({}, {"eval_transform": [v2.Grayscale(3)]}, r"eval_transform was \[\], and is \[Grayscale"),
        (powered(1), powered(2), "one of your own"),
        (named("ant", "bee", "cat"), named("bee", "cat"), r"classes are \['ant', 'bee', 'cat'\]"),
        ({}, {"subset": Select(classes=[1, 2])}, "classes are"),
    ],
)
def test_other_steps_or_classes_are_refused_and_change_nothing(first, second, cause):
    def make(options):
        return ImageDataModule(**{"source": toy_source(), "preprocess": [ZCA()]} | options)

    state, same, other = saved(make(first)), make(first), make(second)
    same.load_state_dict(state)
    assert torch.equal(collect(same.batches("val"))[0], collect(make(first).batches("val"))[0])
    with pytest.raises(ValueError, match=cause):
        other.load_state_dict(state)
    assert torch.equal(collect(other.batches("val"))[0], collect(make(second).batches("val"))[0])


class Counting:
    def __init__(self):
        self.transforms, self.calls = v2.Compose([v2.RandomHorizontalFlip()]), 0
        self.anything = {"file": io.BytesIO(), 1: np.arange(3), "self": self}

    def __call__(self, image):
        self.calls += 1
        return self.transforms(image)


@pytest.fixture
def resume(tmp_path):
    def resume(first, second):
        """The batches after a resume at step 3, and those of an unbroken run."""
        trainer, path = make_trainer(max_epochs=1), tmp_path / "last.ckpt"
        models = Recorder(), Recorder()
        made = [
            ImageDataModule(toy_source(), preprocess=[Standardize()], batch_size=60, **options)
            for options in (first, second, first)
        ]
        trainer.fit(Recorder(), made[0])
        trainer.save_checkpoint(path)
        make_trainer().fit(models[0], made[1], ckpt_path=path, weights_only=True)
        make_trainer().fit(models[1], made[2])
        return models[0].seen["train"], models[1].seen["train"][-len(models[0].steps) :]

    return resume


@pytest.mark.parametrize(
    "options",
    [
        {"augment": [Counting()]},
        {"augment": [v2.RandomApply([Counting()])]},
        {"augment": Views([v2.RandomCrop(8, 1)], [Counting()]), "return_index": True},
        {"sampling": torch.arange(200.0), "fold": (1, 5)},
        {"subset": Select(per_class=5, rest="unlabelled")},
    ],
)
def test_any_step_or_choice_of_images_resumes_exactly(options, resume):
    torch.testing.assert_close(*resume(options, options), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"sampling": "balanced"}, "sampling was shuffle"),
        ({"fold": (0, 5)}, {"fold": (1, 5)}, r"fold was \[0, 5\]"),
        ({"subset": Select(count=9)}, {"subset": Select(count=9, seed=1)}, "training data was"),
        (
            {"augment": Views([], [v2.RandomApply([v2.RandomRotation(9)])])},
            {"augment": Views([], [v2.RandomApply([v2.RandomRotation(8)])])},
            "RandomRotation degrees was",
        ),
    ],
)
def test_a_resume_with_other_batches_is_refused(first, second, cause, resume):
    with pytest.raises(ValueError, match=cause):
        resume(first, second)
