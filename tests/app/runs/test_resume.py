"""Runs that are really killed, and then resumed."""

import shutil
import signal
import subprocess
import time
from functools import partial

import pytest
import torch
from helpers import read_metrics, run, same_weights, train, train_command, weights

RUN = [
    *("data=digits", "augment=rotate_flip_crop", "batch_size=32", "trainer.max_epochs=3"),
    *("model=wide_resnet", "model.depth=10", "model.widen=1", "model.dropout=0.2"),
    *("average_weights=0.9", "checkpoint_steps=7", "trainer.deterministic=true"),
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


@pytest.mark.parametrize(
    ("kill", "after", "overrides"),
    [
        (signal.SIGKILL, 7, []),
        (signal.SIGTERM, 49, RUN),
        (signal.SIGINT, 41, [*RUN, "checkpoint_steps=999"]),  # from the end of an epoch
    ],
    ids=["SIGKILL", "SIGTERM", "SIGINT"],
)
def test_a_killed_run_resumes_to_the_same_weights(kill, after, overrides, unbroken, tmp_path):
    cache = f"cache_dir={tmp_path}/cache"
    command = train_command(tmp_path / "killed", *(overrides or RUN), cache)
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=interruptible) as process:  # noqa: PLW1509
        while saved_step(tmp_path / "killed") < after:  # it must load whole at all times
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(kill)
    assert process.returncode != 0
    assert saved_step(tmp_path / "killed") < saved_step(unbroken)
    shutil.rmtree(tmp_path / "cache")
    metrics = train(
        tmp_path / "resumed", *overrides, cache, f"resume={tmp_path}/killed/checkpoints/last.ckpt"
    )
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
        ("optimizer.lr=0.5", "optimizer lr"),
        ("model.widen=2", "model widen was 1"),
    ],
)
def test_resuming_with_other_settings_names_the_difference(
    override, difference, unbroken, tmp_path
):
    with pytest.raises(SystemExit, match=difference):
        train(tmp_path, *RUN, override, f"resume={unbroken}")
