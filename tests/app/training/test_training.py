"""`train.py`, from overrides to a run's folder."""

import csv
import shutil
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import (
    ROOT,
    TINY,
    pictures,
    read_metrics,
    run,
    same_weights,
    toy_source,
    train,
    train_command,
    weights,
)

from whitelight.app.build import memory_format as formats
from whitelight.app.build.data import build_data
from whitelight.app.config.composing import compose
from whitelight.app.config.overrides import for_hydra
from whitelight.datamodules import ImageDataModule
from whitelight.models.networks import cnn


@pytest.mark.slow
def test_the_demo_reaches_97_percent_and_says_only_what_matters(tmp_path):
    result = run(train_command(tmp_path, "data=digits"))
    metrics = read_metrics(tmp_path)
    assert metrics["test_accuracy"] >= 0.97
    assert metrics["test_count"] == 359
    assert f"{metrics['test_accuracy']:.2%}" in result.stdout
    assert str(tmp_path) in result.stdout
    known = (
        "1,294 train",
        "Fitting",
        "ZCA uses eps=0.1 ",
        "epoch",
        "validation accuracy",
        "test accuracy",
        "time",
        "files",
    )
    assert all(line.startswith(known) for line in (result.stdout + result.stderr).splitlines())
    assert (
        yaml.safe_load((tmp_path / "config.yaml").read_text())["preprocess"]["zca"]["eps"] == "auto"
    )
    with (tmp_path / "metrics.csv").open() as file:
        assert {"train_loss", "val_accuracy", "test_accuracy"} <= set(next(csv.reader(file)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        "augment=rotate_flip_crop preprocess=standardize",
        "preprocess=pca augment=alternate_shift augment.crop.padding=0 schedule.decay=cosine",
        "preprocess=patch_zca optimizer=sgd schedule.warmup=0.1 logger=none",
        "preprocess=none memory_format=contiguous optimizer=adamw",
        "preprocess=kip augment=flip_shift trainer.precision=bf16-true",
        "preprocess.zca=null resize=[0.75,1] average_weights=0.5 trainer.precision=32-true",
        "val_size=157",  # the last batch is one image
        "trainer.accumulate_grad_batches=2 batch_size=64 trainer.num_sanity_val_steps=1",
    ],
)
def test_settings_combine_and_learn(overrides, tmp_path):
    metrics = train(tmp_path, *TINY, "model.widths=[48,96]", "batch_size=32", *overrides.split())
    assert metrics["test_accuracy"] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "model=linear",
        "model=nearest_mean model.distance=absolute preprocess=none",
        "model=speednet model.widths=[16,32]",
        "model=wide_resnet model.depth=10 model.widen=1",
        "model=resnet18 optimizer=adamw",
    ],
)
def test_every_model_learns(model, tmp_path):
    metrics = train(
        tmp_path, "data=digits", "trainer.max_epochs=1", "batch_size=32", *model.split()
    )
    assert metrics["test_accuracy"] > 0.7
    assert weights(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a compiler")
def test_a_compiled_run_keeps_its_parameter_names(tmp_path):
    options = ["data=digits", "model=linear", "drop_last=true", "val_size=0"]
    plain, compiled = (
        train(tmp_path / flag, *options, f"compile={flag}") for flag in ("false", "true")
    )
    assert compiled["test_accuracy"] == pytest.approx(plain["test_accuracy"], abs=0.02)
    assert weights(tmp_path / "true").keys() == weights(tmp_path / "false").keys()


def test_tta_is_reported_beside_the_plain_accuracy(tmp_path, capsys):
    plain, both = train(tmp_path / "plain", *TINY), train(tmp_path / "tta", *TINY, "tta=flip")
    assert both["test_accuracy"] == plain["test_accuracy"] != both["test_accuracy_tta"]
    assert f"{both['test_accuracy_tta']:.2%}" in capsys.readouterr().out


def test_without_a_test_split_a_run_says_so(tmp_path, capsys):
    np.savez(tmp_path / "d.npz", x_train=pictures(60, (3, 6, 9)), y_train=np.arange(60) % 2)
    metrics = train(
        tmp_path / "run", "data=arrays", f"data.path={tmp_path}/d.npz", "trainer.max_epochs=1"
    )
    assert (metrics["val_count"], "test_accuracy" in metrics) == (6, False)
    assert "no test split" in capsys.readouterr().out


@pytest.mark.parametrize("data", ["mnist", "svhn", "digits"])
def test_digits_are_never_mirrored(data):
    assert "Flip" not in str(compose([f"data={data}"]).augment)
    assert "Flip" in str(compose([f"data={data}", "augment=flip_shift"]).augment)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "conf/experiment").rglob("*.yaml")), ids=lambda p: p.stem
)
def test_every_experiment_composes(path):
    name = path.relative_to(ROOT / "conf/experiment").with_suffix("")
    assert compose([f"experiment={name}"]) != compose([])


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("batch_size=0", "batch_size"),
        ("val_size=2.5", "val_size"),
        ("seed=abc", "seed"),
        ("memory_format=nhwc", "memory_format"),
        ("preprocess.zca.eps=-1", "preprocess.zca: eps"),
        ("+preprocess.zca.epsilon=1", "preprocess.zca: .*epsilon"),
        ("+batchsize=3", "batchsize is not a setting"),
        ("batchsize=3", "Did you mean batch_size"),
        ("schedule.warm=0.1", "Did you mean schedule.warmup"),
        ("preprocess.zca.epsilon=1", r"add it as \+preprocess.zca.epsilon"),
        ("trainer.max_epoch=1", r"add it as \+trainer.max_epoch"),
        ("+trainer.max_epoch=1", "trainer: .*max_epoch"),
        ("model=cn", "Could not find 'model/cn'.* cnn"),
        ("~seed", "seed"),
        ("drop_last=maybe", "drop_last"),
        ("resize=0.5", "resize"),
        ("resize=[2]", "resize"),
        ("compile=fast", "compile"),
        ("schedule=3", "schedule"),
        ("eval_transform=3", "eval_transform"),
        ("optimizer.lr=-1", "optimizer.lr"),
        ("optimizer.momentum=2", "optimizer: momentum"),
        ("model.widths=[]", "model"),
        ("schedule.decay=fast", "schedule: decay"),
        ("label_smoothing=2", "label_smoothing"),
        ("trainer.max_epochs=0", "trainer.max_epochs"),
        ("trainer.accelerator=tpu", "trainer.accelerator"),
        ("trainer.devices=0", "trainer.devices"),
        ("trainer.precision=8", "trainer: Precision"),
        ("resume=nowhere", "no checkpoint at nowhere"),
        ("data=folder", "data.path needs a value"),
    ],
)
def test_a_senseless_setting_fails_before_training_in_one_line(override, words, tmp_path):
    with pytest.raises(SystemExit, match=rf"^Error: .*{words}.*$"):
        train(tmp_path, "data=digits", override)
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("augment_first", ["true", "false"])
def test_mean_fill_is_zero_once_standardized(augment_first):
    overrides = ["augment=rotate_flip_crop", "augment.rotate.fill=mean", "augment.crop.padding=999"]
    settings = compose([*overrides, "preprocess=standardize", f"augment_first={augment_first}"])
    images, _ = next(build_data(ImageDataModule, settings, toy_source()).batches("train"))
    assert images.abs().median() < 0.012  # half a grey level


@pytest.mark.parametrize(
    "name", ["données", "photos (old)", "l'été [2]", "写真", "a=b#c", "Cats, Dogs"]
)
def test_a_path_needs_no_quotes_for_hydra(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.savez(tmp_path / f"{name}.npz", x_train=pictures(40), y_train=["b", "a"] * 20)
    overrides = ["data=arrays", f"data.path=~/{name}.npz", "model=nearest_mean"]
    assert compose(overrides).data["path"] == f"{tmp_path}/{name}.npz"
    assert train(tmp_path / name, *overrides)["train_count"] == 36
    assert "36 train, 4 val images of 8×8×3 in 2 classes: a, b\n" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["2024_01", "1.10", "[raw]", "true", "a,b", "plain"])
def test_a_path_is_never_read_as_another_kind_of_value(name):
    assert Path(compose(["data=folder", f"data.path={name}"]).data["path"]).name == name


def test_a_sweep_over_paths_stays_one():
    words = ["data.path=é,2024_01", "data_dir=a,'b,c'", "model.drop_path=0.1,0.2", "-m"]
    assert for_hydra(words) == ["-m", "data.path='é','2024_01'", *words[1:3]]


def test_a_test_split_of_other_classes_is_refused(tmp_path):
    images, labels = pictures(40), np.arange(40) % 2
    np.savez(tmp_path / "d.npz", x_train=images, y_train=labels, x_test=images, y_test=labels + 5)
    with pytest.raises(SystemExit, match="no training image, such as '5'"):
        train(tmp_path, "data=arrays", f"data.path={tmp_path}/d.npz")


@pytest.mark.parametrize(("label", "words"), [("cat", "a single class, 'cat'"), (-1, "no labels")])
def test_a_classifier_needs_two_classes(label, words, tmp_path):
    np.savez(tmp_path / "d.npz", x_train=pictures(40), y_train=[label] * 40)
    with pytest.raises(SystemExit, match=words):
        train(tmp_path, "data=arrays", f"data.path={tmp_path}/d.npz")


@pytest.mark.parametrize(("guess", "key"), [("epochs", "max_epochs"), ("+lr", "optimizer.lr")])
def test_a_usual_guess_leads_to_the_setting(guess, key, tmp_path):
    with pytest.raises(SystemExit, match=key):
        train(tmp_path, "data=digits", f"{guess}=1")


def test_a_crop_in_augment_alone_points_to_eval_transform(tmp_path):
    with pytest.raises(SystemExit, match=r"fitted for shape \(1, 6, 6\).*`eval_transform`"):
        train(tmp_path, "data=digits", "augment=shift", "augment.crop.size=6")


def test_fast_dev_run(tmp_path):
    assert train(tmp_path, *TINY, "+trainer.fast_dev_run=true")["test_count"] == 128


def test_a_loss_that_turns_nan_stops_the_run(tmp_path):
    with pytest.raises(SystemExit, match="diverged"):
        train(tmp_path, *TINY, "optimizer=sgd", "optimizer.lr=1e30")
    assert not (tmp_path / "metrics.json").exists()


EXPERIMENT = """\
# @package _global_
defaults:
  - override /data: digits
  - override /model: nearest_mean
# Größe
batch_size: 77
seed: 4
preprocess:
  zca:
    eps: 1e-3
"""


@pytest.mark.parametrize(
    "content",
    [
        EXPERIMENT.encode(),
        EXPERIMENT.replace("\n", "\r\n").encode(),
        EXPERIMENT.encode("utf-8-sig"),
        EXPERIMENT.replace("\n", "  \n").rstrip().encode(),
        f"\n# My experiment\n---\n{EXPERIMENT}".encode(),
        EXPERIMENT.split("\n", 1)[1].encode(),
    ],
    ids=["plain", "crlf", "bom", "spaces", "title", "no header"],
)
def test_experiments_as_people_save_them(content, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_bytes(content)
    settings = compose(["experiment=mine", "seed=9"], tmp_path)
    assert settings == compose(
        ["data=digits", "model=nearest_mean", "batch_size=77", "preprocess.zca.eps=0.001", "seed=9"]
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    eps", "\teps", "not valid YAML.*line 10"),
        ("    eps", "    # eps", "preprocess.zca is empty"),
        ("batch_size", "batchsize", "batchsize is not a setting"),
    ],
)
def test_a_faulty_experiment_names_its_cause(old, new, cause, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(EXPERIMENT.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=cause):
        compose(["experiment=mine"], tmp_path)


def test_the_format_probe_leaves_no_trace(device):
    network = torch.nn.Sequential(torch.nn.Dropout(), cnn((1, 8, 8), 3)).to(device)
    images = torch.randn(4, 1, 8, 8, device=device)
    before, random_state = deepcopy(network.state_dict()), torch.get_rng_state()
    assert set(formats.time_formats(network, images, nullcontext)) == {
        "channels_last",
        "contiguous",
    }
    assert same_weights(network.state_dict(), before)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_auto_takes_the_faster_format_remembers_it_and_keeps_it_in_the_checkpoint(
    tmp_path, monkeypatch
):
    def auto(name, *overrides, faster):
        timings = {"channels_last": 2.0, "contiguous": 2.0, faster: 1.0}
        monkeypatch.setattr(formats, "time_formats", lambda *_: timings)
        options = ["memory_format=auto", f"cache_dir={tmp_path}/cache", *overrides]
        return train(tmp_path / name, *TINY, *options)["memory_format"]

    assert auto("first", faster="contiguous") == "contiguous"
    assert auto("again", faster="channels_last") == "contiguous"
    assert auto("other shape", "batch_size=100", faster="channels_last") == "channels_last"
    shutil.rmtree(tmp_path / "cache")
    assert auto("resumed", f"resume={tmp_path}/first", faster="channels_last") == "contiguous"
    train(tmp_path / "fixed", *TINY, "memory_format=contiguous")
    assert same_weights(weights(tmp_path / "first"), weights(tmp_path / "fixed"))


def test_a_seed_gives_the_same_initial_weights_whatever_the_preprocessing(tmp_path):
    frozen = [
        "optimizer=sgd",
        "optimizer.lr=1e-30",
        "trainer.max_steps=1",
        "data=digits",
        "model=linear",
    ]
    for name, options in {
        "a": ["preprocess=none"],
        "b": ["augment=shift"],
        "c": ["seed=1"],
    }.items():
        train(tmp_path / name, *frozen, *options)
    assert same_weights(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert not same_weights(weights(tmp_path / "a"), weights(tmp_path / "c"))
