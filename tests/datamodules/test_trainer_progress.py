"""Whatever a shuffling DataLoader gives under a Trainer, the DataModule gives."""

from contextlib import suppress

import lightning as L
import pytest
import pytorch_lightning
import torch
from helpers import collect, numbered, numbers, toy_source
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.tuner import Tuner
from recording import QUIET, Recorder, make_trainer
from second_trainer import trainer_on
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, AlternatingFlip, ImageDataModule, Select, Views

pytestmark = pytest.mark.filterwarnings("ignore")


def ours(**options):
    return ImageDataModule(numbered(60), **{"batch_size": 10, "val_size": 12} | options)


class Theirs(L.LightningDataModule):
    batch_size = 10

    def loader(self, split, shuffle):
        images = TensorDataset(*collect(ours().batches(split, augment=False)))
        return DataLoader(images, self.batch_size, shuffle=shuffle)

    def train_dataloader(self):
        return self.loader("train", True)

    def val_dataloader(self):
        return self.loader("val", False)


class Interrupted(Recorder):
    def __init__(self, how=None):
        super().__init__()
        self.how = how

    def on_train_batch_start(self, batch, batch_idx):
        if self.how == "skip" and batch_idx == 3:
            return -1
        if self.global_step == 7 and self.how == "raise":
            raise InterruptedError
        self.trainer.should_stop |= self.global_step == 6 and self.how == "stop"


def fit_and_resume(make, folder, options, how, saved):
    """The models of a run that ends early, and of one that goes on from its checkpoint."""
    first, second, path = Interrupted(how), Interrupted(), folder / "last.ckpt"
    savers = [OnExceptionCheckpoint(folder, "last")]
    if saved != "at the end":
        savers.append(ModelCheckpoint(folder, "last", every_n_train_steps=saved))
    trainer = make_trainer(callbacks=savers, enable_checkpointing=True, **options)
    with suppress(InterruptedError):
        trainer.fit(first, make())
        if saved == "at the end" or not path.exists():
            trainer.save_checkpoint(path)
    make_trainer(**options | {"max_epochs": 4, "max_steps": -1}).fit(second, make(), ckpt_path=path)
    return first, second


ARGUMENTS = {
    "max_steps": [4, 5, 7],
    "limit_train_batches": [3, 0.5],
    "accumulate_grad_batches": [2, 3],
    "val_check_interval": [2],
    "check_val_every_n_epoch": [2],
    "reload_dataloaders_every_n_epochs": [1],
    "num_sanity_val_steps": [0],
}


@settings(max_examples=30)
@given(
    options=st.fixed_dictionaries(
        {}, optional={k: st.sampled_from(v) for k, v in ARGUMENTS.items()}
    ),
    how=st.sampled_from([None, "skip", "stop", "raise"]),
    saved=st.sampled_from(["at the end", None, 2, 5]),
)
@example(options={"max_steps": 4}, how=None, saved="at the end")
@example(options={"overfit_batches": 2}, how=None, saved=None)
@example(options={}, how="raise", saved="at the end")
def test_the_same_steps_as_a_dataloader(options, how, saved, tmp_path_factory):
    runs = [
        fit_and_resume(m, tmp_path_factory.mktemp("run"), options, how, saved)
        for m in (ours, Theirs)
    ]
    for found, expected in zip(*runs, strict=True):
        assert found.steps == expected.steps
        assert numbers(found.seen["val"]) == numbers(expected.seen["val"])
        if "overfit_batches" in options:
            assert numbers(found.seen["train"]) == numbers(expected.seen["train"])
    if "overfit_batches" not in options:  # each step gets the batch that its place stands for
        plain = ours()
        epochs = [list(plain.batches("train")) for _ in range(4)]
        for model in runs[0]:
            assert numbers(model.seen["train"]) == numbers(epochs[e][n] for e, n in model.steps)


def test_the_tuner_finds_what_it_finds_for_a_dataloader(tmp_path):
    def tuned(data):
        model, trainer = Recorder(), make_trainer(default_root_dir=tmp_path)
        size = Tuner(trainer).scale_batch_size(model, datamodule=data, max_trials=3)
        Tuner(trainer).lr_find(model, datamodule=data, num_training=7)
        model.steps.clear(), model.seen["train"].clear()
        trainer.fit(model, data)
        return size, model.steps, [len(labels) for _, labels in model.seen["train"]]

    found = tuned(ours(preprocess=[ZCA()]))
    assert found == tuned(Theirs())
    assert found[0] != 10


def test_fewer_batches_after_an_epochs_end_train_the_whole_rest_and_within_one_are_refused(
    tmp_path,
):
    data, each_step = (
        ours(),
        ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1),
    )
    each_epoch = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    make_trainer(enable_checkpointing=True, callbacks=[each_step, each_epoch]).fit(Recorder(), data)
    data.batch_size = 24  # as more devices would have it
    for name in ("step=5", "epoch=0"):
        make_trainer(max_epochs=3).fit(
            model := Recorder(), data, ckpt_path=tmp_path / f"{name}.ckpt"
        )
        assert model.steps == [(1, 0), (1, 1), (2, 0), (2, 1)]
    with pytest.raises(ValueError, match="within an epoch"):
        make_trainer().fit(Recorder(), data, ckpt_path=tmp_path / "step=3.ckpt")


def test_only_iterating_uses_an_epoch_up():
    data, plain = ours(augment=[AlternatingFlip()]), ours(augment=[AlternatingFlip()])
    for _ in range(3):
        assert len(data.batches("train")) == 5
        assert numbers(data.batches("train")) == numbers(plain.batches("train"))


@pytest.mark.parametrize("leaves", [False, True])
def test_a_plain_loop_resumes_with_what_would_have_come_next(leaves):
    data, resumed, rest = ours(), ours(), []
    for number, batch in enumerate(data.batches("train")):
        if number == 1:
            state = data.state_dict()
            if leaves:
                break
        rest += [batch] * (number > 1)
    resumed.load_state_dict(data.state_dict() if leaves else state)
    assert numbers(resumed.batches("train")) == numbers(rest or data.batches("train"))


class SemiSupervised(ImageDataModule):
    def train_dataloader(self):
        few = ours(subset=Select(per_class=5), sampling="balanced", seed=1)
        return {"labelled": few.train_dataloader(), "unlabelled": super().train_dataloader()}


def test_two_loaders_cycle_and_resume_exactly(tmp_path, device):
    def run(path=None):
        views = Views([v2.RandomCrop(2, 1)], [v2.GaussianNoise()])
        data = SemiSupervised(numbered(), augment=views, batch_size=20, return_index=True)
        saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
        options = {"enable_checkpointing": not path, "callbacks": [] if path else [saver]}
        make_trainer(**options, **trainer_on(device)).fit(model := Recorder(), data, ckpt_path=path)
        steps = [
            (*b["labelled"], *b["unlabelled"][0], b["unlabelled"][2]) for b in model.seen["train"]
        ]
        assert {tensor.device for step in steps for tensor in step} == {device}
        return [[tensor.cpu() for tensor in step] for step in steps]

    unbroken = run()
    assert [len(step[0]) for step in unbroken] == [10, 5, 10, 5, 10] * 2
    assert len({tuple(numbers([step])) for step in unbroken}) == 10
    for step in (1, 3, 5, 8):
        torch.testing.assert_close(
            run(tmp_path / f"step={step}.ckpt"), unbroken[step:], rtol=0, atol=0
        )


@pytest.mark.filterwarnings("error:You have overridden")
def test_the_models_own_hook_runs_on_our_batches():
    class Doubling(Recorder):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return 2 * batch[0], batch[1]

    make_trainer().test(model := Doubling(), ImageDataModule(toy_source()), verbose=False)
    expected = 2 * collect(ImageDataModule(toy_source()).batches("test"))[0]
    assert torch.equal(collect(model.seen["test"])[0], expected)


@pytest.mark.parametrize("argument", ["datamodule", "train_dataloaders"])
def test_a_trainer_of_the_other_package_is_told_which_import_to_change(argument):
    class Model(pytorch_lightning.LightningModule):
        def training_step(self, batch):
            pass

        def configure_optimizers(self):
            pass

    trainer = pytorch_lightning.Trainer(accelerator="cpu", **dict.fromkeys(QUIET, False))
    with pytest.raises(ValueError, match=r"import lightning\.pytorch as pl"):
        trainer.fit(Model(), **{argument: ours()})
