"""A setting that is changed later takes effect, or is refused. A fit belongs to who made it."""

import pytest
import torch
from helpers import collect, error, pictures, toy_source
from recording import Recorder, make_trainer
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, ImageDataModule, Select, Standardize

FLIP = v2.RandomVerticalFlip(1.0)
LIVE = {
    "augment": [FLIP],
    "batch_size": 7,
    "drop_last": True,
    "sampling": "balanced",
    "return_index": True,
    "seed": 3,
    "memory_format": "channels_last",
}
FIXED = {
    "source": toy_source(seed=1),
    "val_size": 0.5,
    "fold": (0, 3),
    "subset": Select(count=30),
    "preprocess": [ZCA()],
    "eval_transform": [FLIP],
    "augment_first": False,
    "stream": True,
}


def make(**options):
    defaults = {"source": toy_source(), "preprocess": [Standardize()], "batch_size": 50}
    return ImageDataModule(**defaults | options)


def assert_same_batches(found, expected):
    for split in ("train", "test"):
        batches = list(found.batches(split)), list(expected.batches(split))
        torch.testing.assert_close(*batches, check_stride=True)


@pytest.mark.parametrize("name", [*LIVE, *FIXED])
def test_a_change_before_setup_takes_effect(name):
    data, value = make(), (LIVE | FIXED)[name]
    assert data.sizes["val"] == 20
    setattr(data, name, value)
    assert_same_batches(data, make(**{name: value}))


@pytest.mark.parametrize("name", LIVE)
def test_a_change_that_leaves_the_statistics_alone_takes_effect_at_any_time(name):
    data, expected = make(), make(**{name: LIVE[name]})
    list(data.batches("train")), list(expected.batches("train"))
    setattr(data, name, LIVE[name])
    assert_same_batches(data, expected)


@pytest.mark.parametrize("name", FIXED)
def test_any_other_change_after_setup_is_refused(name):
    data = make()
    data.setup()
    setattr(data, name, FIXED[name])
    with pytest.raises(ValueError, match=f"`{name}` was changed"):
        data.batches("train")


def test_a_change_within_a_step_counts_too():
    flip, normalize = v2.RandomVerticalFlip(0.0), v2.Normalize([0.5], [0.5])
    data = make(augment=v2.Compose([v2.RandomApply([flip], 1)]), preprocess=[normalize])
    expected = make(augment=[FLIP], preprocess=[normalize])
    list(data.batches("train")), list(expected.batches("train"))
    flip.p = 1.0
    assert_same_batches(data, expected)
    normalize.std[0] = 2
    with pytest.raises(ValueError, match="`preprocess` was changed"):
        data.batches("test")


def test_a_bad_value_is_refused_whenever_it_is_set():
    data = make()
    data.batch_size = 0
    with pytest.raises(ValueError, match="batch_size"):
        data.batches("train")


def test_a_trainer_serves_a_new_batch_size_from_the_next_epoch():
    class Growing(Recorder):
        def on_train_epoch_end(self):
            self.trainer.datamodule.batch_size = 90

    make_trainer().fit(model := Growing(), make())
    assert [len(labels) for _, labels in model.seen["train"]] == [50, 50, 50, 30, 90, 90]


def test_a_step_that_the_user_fitted_is_used_as_it_is_and_never_changed():
    zca, source = ZCA().fit(pictures(500, seed=5)), toy_source()
    test = source.load().splits["test"].images
    expected = zca(test)
    data = make(source=source, preprocess=[zca])
    assert error(collect(data.batches("test"))[0], expected) < 1e-5
    data.load_state_dict(make(preprocess=[ZCA()]).state_dict())
    assert torch.equal(zca(test), expected)
    zca.fit(test)
    with pytest.raises(ValueError, match="`preprocess` was changed"):
        data.batches("test")
