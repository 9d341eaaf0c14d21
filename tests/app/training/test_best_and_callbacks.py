"""`checkpoint=best`, early stopping, and a user's callbacks."""

import shutil

import pytest
import torch
from app_callbacks import spoil
from helpers import same_weights, train

from whitelight.app.commands.test import evaluate_run
from whitelight.app.runs.finished import FinishedRun

LINEAR = ["data=digits", "model=linear", "optimizer=sgd"]
BEST = [*LINEAR, "checkpoint=best", spoil(2), "trainer.max_epochs=4"]


def checkpoint(folder, name):
    return torch.load(folder / f"checkpoints/{name}.ckpt", weights_only=True)


@pytest.mark.parametrize("averaging", [0, 0.3])
def test_the_best_weights_are_kept_tested_and_used_by_the_commands(averaging, tmp_path):
    metrics = train(tmp_path, *BEST, f"average_weights={averaging}")
    epoch, accuracy = max(metrics["val_curve"], key=lambda point: point[1])
    assert (metrics["best_epoch"], metrics["val_accuracy"]) == (epoch, accuracy)
    assert metrics["val_curve"][-1][1] < accuracy
    best, run = checkpoint(tmp_path, "best"), FinishedRun(tmp_path)
    assert best["global_step"] == 11 * epoch
    assert same_weights(run.weights, best["state_dict"])
    assert evaluate_run(run)[0].scores["test_loss"] == pytest.approx(metrics["test_loss"], rel=1e-5)
    assert checkpoint(tmp_path, "last")["global_step"] == 44


def test_a_resume_takes_the_last_checkpoint_and_keeps_the_best(tmp_path):
    first = train(tmp_path / "first", *BEST)
    for folder in (tmp_path / "second", tmp_path / "first"):
        longer = train(folder, *BEST, "trainer.max_epochs=5", f"resume={tmp_path}/first")
        assert [epoch for epoch, _ in longer["val_curve"]] == [1, 2, 3, 4, 5]
        assert longer["test_loss"] == first["test_loss"]
        assert checkpoint(folder, "best")["global_step"] == 11 * first["best_epoch"]
    alone = shutil.copy(tmp_path / "first/checkpoints/last.ckpt", tmp_path)
    lost = train(tmp_path / "third", *BEST, "trainer.max_epochs=6", f"resume={alone}")
    assert lost["best_epoch"] == 6


@pytest.mark.parametrize(
    "options", ["model=nearest_mean", "model=linear trainer.check_val_every_n_epoch=9"]
)
def test_weights_that_training_never_validated_can_be_the_best(options, tmp_path):
    metrics = train(tmp_path, "data=digits", "checkpoint=best", *options.split())
    assert metrics["val_accuracy"] > 0.5
    assert same_weights(*(checkpoint(tmp_path, name)["state_dict"] for name in ("best", "last")))


def test_a_run_stops_early_and_stays_stopped_until_it_gets_more_patience(tmp_path):
    options = [*BEST, "trainer.max_epochs=20", "callbacks=early_stopping"]
    patience = "callbacks.early_stopping.patience"
    first = train(tmp_path, *options, f"{patience}=2")
    assert len(first["val_curve"]) == first["best_epoch"] + 2
    again = train(tmp_path, *options, f"{patience}=2", f"resume={tmp_path}")
    assert (again["val_curve"], again["test_loss"]) == (first["val_curve"], first["test_loss"])
    patient = train(tmp_path, *options, f"{patience}=5", f"resume={tmp_path}")
    assert len(patient["val_curve"]) == first["best_epoch"] + 5


@pytest.mark.parametrize(
    "callbacks",
    [
        "callbacks=early_stopping",
        "+callbacks.mine={_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:val_loss}",
    ],
)
def test_early_stopping_lets_a_run_end_before_its_first_validation(callbacks, tmp_path):
    plain = train(tmp_path / "plain", *LINEAR, "trainer.max_steps=2")
    watched = train(tmp_path / "watched", *LINEAR, "trainer.max_steps=2", callbacks)
    assert watched["test_loss"] == plain["test_loss"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("checkpoint=best val_size=0", "checkpoint=best needs labelled validation"),
        ("callbacks=early_stopping trainer.limit_val_batches=0", "EarlyStopping needs"),
        ("+callbacks.mine={_target_:torch.nn.ReLU}", "callbacks.mine: .*Callback"),
        ("checkpoint=first", "checkpoint must be one of last, best"),
    ],
)
def test_what_cant_work_is_refused_before_training(options, words, tmp_path):
    with pytest.raises(SystemExit, match=words):
        train(tmp_path, *LINEAR, *options.split())
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize(
    ("override", "folder"), [("+callbacks.mine={}", "mine"), ("+trainer.callbacks=[{}]", "0")]
)
def test_a_model_checkpoint_writes_beside_ours(override, folder, tmp_path):
    theirs = "{_target_:lightning.pytorch.callbacks.ModelCheckpoint,save_last:true}"
    metrics = train(tmp_path, *LINEAR, "trainer.max_epochs=1", override.format(theirs))
    run = FinishedRun(tmp_path / f"checkpoints/{folder}/last.ckpt", trust=True)
    assert evaluate_run(run)[0].scores["test_accuracy"] == metrics["test_accuracy"]
