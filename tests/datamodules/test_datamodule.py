"""The DataModule under a Trainer, with somebody else's LightningModule."""

import pytest
import torch
from helpers import collect, error, toy_source
from lightning.pytorch.callbacks import ModelCheckpoint
from recording import Recorder, make_trainer
from second_trainer import trainer_on
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, ImageDataModule, Standardize

pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec")


def make_data(source=None, eps=0.1, **options):
    augment = [v2.RandomHorizontalFlip(), v2.RandomCrop(8, 2)]
    options = {
        "augment": augment,
        "preprocess": [Standardize(), ZCA(eps)],
        "batch_size": 50,
    } | options
    return ImageDataModule(source or toy_source(), **options)


@pytest.mark.parametrize(
    ("precision", "dtype"),
    [
        ("32-true", torch.float32),
        ("bf16-mixed", torch.float32),
        ("bf16-true", torch.bfloat16),
        ("64-true", torch.float64),
    ],
)
def test_the_hook_serves_what_batches_serves_in_the_models_dtype(precision, dtype, device):
    if device.type == "mps" and precision != "32-true":
        pytest.skip("MPS lacks this precision")
    model, plain = Recorder(), make_data()
    model.example_input_array = torch.zeros(1, 3, 8, 8)
    trainer = make_trainer(
        precision=precision, enable_model_summary=True, num_sanity_val_steps=1, **trainer_on(device)
    )
    trainer.fit(model, datamodule=make_data(memory_format="channels_last"))
    for split, passes in (("train", 2), ("val", 3)):
        expected = torch.cat([collect(plain.batches(split, device))[0] for _ in range(passes)])
        assert torch.equal(collect(model.seen[split])[0], expected.to(dtype))
        assert model.seen[split][0][0].stride()[1] == 1


def test_a_limited_epoch_is_followed_by_a_whole_new_one():
    model, plain = Recorder(), make_data()
    make_trainer(limit_train_batches=3).fit(model, datamodule=make_data())
    expected = [batch for _ in range(2) for batch in list(plain.batches("train"))[:3]]
    assert torch.equal(collect(model.seen["train"])[0], collect(expected)[0])


def test_every_steps_checkpoint_resumes_to_the_same_batches(tmp_path):
    unbroken = Recorder()
    each_step = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer = make_trainer(enable_checkpointing=True, callbacks=[each_step])
    trainer.fit(unbroken, datamodule=make_data())
    for step in range(1, 8):
        resumed = Recorder()
        make_trainer().fit(
            resumed, datamodule=make_data(), ckpt_path=tmp_path / f"step={step}.ckpt"
        )
        assert torch.equal(
            collect(resumed.seen["train"])[0], collect(unbroken.seen["train"][step:])[0]
        )


def test_training_needs_no_validation_split():
    model = Recorder()
    make_trainer().fit(model, datamodule=make_data(val_size=0))
    assert (len(model.seen["train"]), len(model.seen["val"])) == (8, 0)


def test_skipping_the_hook_is_an_error():
    class Unpacking(Recorder):
        def training_step(self, batch, batch_idx):
            images, _ = batch
            return self(images).sum()

    with pytest.raises(ValueError, match="datamodule=data"):
        make_trainer().fit(Unpacking(), make_data().train_dataloader())
    with pytest.raises(ValueError, match="preprocessor"):
        make_data().on_after_batch_transfer((torch.rand(2, 3, 8, 8), torch.arange(2)))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path, trainer = tmp_path_factory.mktemp("fit") / "last.ckpt", make_trainer()
    trainer.fit(Recorder(), datamodule=make_data())
    trainer.save_checkpoint(path)
    return path


def test_a_checkpoints_statistics_win_whether_they_load_before_or_after_setup(checkpoint):
    other, original = toy_source(seed=1), make_data()
    expected = original.preprocessor()(other.load().splits["test"].images)
    model = Recorder()
    make_trainer().test(
        model, datamodule=make_data(other, eps=1), ckpt_path=checkpoint, weights_only=True
    )
    steps = [Standardize(), ZCA()]
    early = ImageDataModule.load_from_checkpoint(checkpoint, source=other, preprocess=steps)
    assert error(collect(model.seen["test"])[0], expected) < 1e-6
    assert error(collect(early.batches("test"))[0], expected) < 1e-6
    assert error(collect(make_data(other).batches("test"))[0], expected) > 0.1


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"source": toy_source(seed=1)}, "training data was"),
        ({"eps": 0.2}, "ZCA eps was 0.1, and is 0.2"),
        ({"preprocess": [ZCA()]}, r"\[Standardize, ZCA\], not \[ZCA\]"),
        ({"augment": []}, "augment was"),
        ({"val_size": 0.2}, "val_size was 0.1"),
        ({"batch_size": 9}, "batch_size was 50"),
    ],
)
def test_resuming_with_anything_else_names_the_difference(options, difference, checkpoint):
    with pytest.raises(ValueError, match=difference):
        make_trainer(max_epochs=3).fit(
            Recorder(), datamodule=make_data(**options), ckpt_path=checkpoint
        )
