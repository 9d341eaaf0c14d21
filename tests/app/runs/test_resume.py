"""Runs that are really killed, and then resumed."""

import shutil
import signal

import pytest
import torch
from app_callbacks import interfere
from forking import Forked
from helpers import read_metrics, run, same_weights, train, train_command, weights

from whitelight.app.runs.folder import RunFolder

RUN = [
    *("data=digits", "augment=rotate_flip_crop", "batch_size=64", "trainer.max_epochs=3"),
    *("model=wide_resnet", "model.depth=10", "model.widen=1", "model.dropout=0.2"),
    *("average_weights=0.9", "checkpoint_steps=7", "trainer.deterministic=true"),
    "trainer.accelerator=cpu",
]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder, *RUN)
    torch.use_deterministic_algorithms(False)
    return folder


def saved_step(folder):
    path = folder / "checkpoints/last.ckpt"
    return torch.load(path, weights_only=True)["global_step"] if path.exists() else 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kill", "step", "overrides"),
    [
        (signal.SIGKILL, 9, []),
        (signal.SIGTERM, 30, RUN),
        (signal.SIGINT, 30, [*RUN, "checkpoint_steps=999"]),  # from the end of an epoch
    ],
    ids=["SIGKILL", "SIGTERM", "SIGINT"],
)
def test_a_killed_run_resumes_to_the_same_weights(kill, step, overrides, unbroken, tmp_path):
    cache = f"cache_dir={tmp_path}/cache"
    words = ["hydra.run.dir=killed", *(overrides or RUN), cache, interfere(step)]
    assert Forked(tmp_path, *words, SEND_SIGNAL=str(kill.value)).wait() != 0
    assert RunFolder(tmp_path / "killed").state() == "started"
    assert saved_step(tmp_path / "killed") < saved_step(unbroken)
    shutil.rmtree(tmp_path / "cache")
    resume = f"resume={tmp_path}/killed/checkpoints/last.ckpt"
    metrics = train(tmp_path / "resumed", *overrides, cache, "callbacks=none", resume)
    torch.use_deterministic_algorithms(False)
    assert same_weights(weights(tmp_path / "resumed"), weights(unbroken))
    for key in ("test_accuracy", "val_curve"):
        assert metrics[key] == read_metrics(unbroken)[key]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_seed_repeats_bit_for_bit_on_cuda(tmp_path):
    for name in ("first", "second"):
        run(train_command(tmp_path / name, "data=digits", "trainer.deterministic=true"))
    assert read_metrics(tmp_path / "first")["device"] == "cuda"
    assert same_weights(weights(tmp_path / "first"), weights(tmp_path / "second"))


def test_a_run_goes_on_for_longer_with_its_own_settings(unbroken, tmp_path):
    longer = train(tmp_path, f"resume={unbroken}", "trainer.max_epochs=4")
    torch.use_deterministic_algorithms(False)
    assert longer["val_curve"][:3] == read_metrics(unbroken)["val_curve"]
    assert saved_step(tmp_path) == saved_step(unbroken) // 3 * 4


def test_a_foreign_class_is_built_only_if_the_command_names_it_again(tmp_path):
    timer = "+trainer.callbacks=[{_target_:lightning.pytorch.callbacks.Timer}]"
    first = train(tmp_path, "data=digits", "model=linear", timer)
    with pytest.raises(SystemExit, match=r"would run .*Timer"):
        train(tmp_path, f"resume={tmp_path}", "trainer.devices=1")
    assert train(tmp_path, f"resume={tmp_path}", timer)["test_loss"] == first["test_loss"]


def test_resuming_a_finished_run_changes_nothing(unbroken, tmp_path):
    assert train(tmp_path, f"resume={unbroken}")["test_loss"] == read_metrics(unbroken)["test_loss"]
    assert same_weights(weights(tmp_path), weights(unbroken))


@pytest.mark.parametrize(
    ("override", "difference"),
    [
        ("preprocess.zca.eps=0.5", "eps was .*, and is 0.5"),
        ("preprocess=standardize", r"\[Standardize, ZCA\]"),
        ("augment.rotate.degrees=5", "RandomRotation degrees"),
        ("val_size=0.2", "val_size"),
        ("optimizer.lr=0.5", "optimizer.lr was"),
        ("model.widen=2", "model.widen was 1"),
        ("trainer.devices=2", "the number of devices was 1, and is 2"),
        ("trainer.accumulate_grad_batches=2", "accumulate_grad_batches was 1"),
    ],
)
def test_resuming_with_other_settings_names_the_difference(
    override, difference, unbroken, tmp_path
):
    with pytest.raises(SystemExit, match=difference):
        train(tmp_path, *RUN, override, f"resume={unbroken}")
