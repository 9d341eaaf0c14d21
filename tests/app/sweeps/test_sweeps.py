import csv
import json
import signal
from copy import deepcopy
from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
import scipy.stats
import yaml
from app_callbacks import interfere
from forking import Forked
from helpers import TINY, same_weights, train, weights
from hydra.core.config_store import ConfigStore
from PIL import Image

from whitelight.app.cli import main
from whitelight.app.config.composing import compose
from whitelight.app.config.hydra_setup import prepare_hydra
from whitelight.app.runs.folder import Job, RunFolder
from whitelight.app.sweeps.plots import plot_sweep
from whitelight.app.sweeps.results import read_variants

QUICK = ["data=digits", "model=nearest_mean"]


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        return {row["setting"]: row for row in csv.DictReader(file)}


def fake_jobs(folder, key, accuracies):
    for place, (value, by_seed) in enumerate(accuracies.items()):
        for seed, accuracy in by_seed.items():
            job = folder / f"{place}-{seed}"
            job.mkdir()
            record = {"overrides": [f"{key}={value}", f"seed={seed}"], "order": [place, 0]}
            (job / "job.json").write_text(json.dumps(record))
            (job / "config.yaml").write_text(yaml.safe_dump({key: value, "seed": seed}))
            metrics = {
                "val_accuracy": accuracy,
                "test_accuracy": 1 - accuracy,
                "seconds": 2,
                "val_curve": [],
            }
            if accuracy:
                (job / "metrics.json").write_text(json.dumps(metrics))


def test_the_statistics_are_scipys_and_rows_rank_on_validation(tmp_path, capsys):
    first, steady, noisy = (
        {0: 0.5, 1: 0.7, 2: 0.6, 3: 0.9},
        {2: 0.611, 0: 0.51, 1: 0.709},
        {0: 0.9, 1: 0.6, 2: 0.8, 3: 0},
    )
    fake_jobs(tmp_path, "way", {"first": first, "steady": steady, "noisy": noisy})
    main(["report", str(tmp_path)])
    rows = summary(tmp_path)
    assert [
        (name, row["count"], row["verdict"], row["problems"]) for name, row in rows.items()
    ] == [
        ("way=noisy", "3", "can't be told from noise", "1 unfinished"),
        ("way=first", "4", "baseline", ""),
        ("way=steady", "3", "better", ""),
    ]
    paired = scipy.stats.ttest_rel([0.51, 0.709, 0.611], [0.5, 0.7, 0.6]).confidence_interval()
    alone = scipy.stats.ttest_1samp(list(first.values()), 0).confidence_interval()
    for row, column, interval in (
        ("steady", "val_accuracy_difference", paired),
        ("first", "val_accuracy", alone),
    ):
        mean, half = (float(rows[f"way={row}"][name]) for name in (column, f"{column}_ci95"))
        assert (mean - half, mean + half) == pytest.approx(tuple(interval))
    assert "can't be told from noise" in capsys.readouterr().out


def test_users_text_stays_text(tmp_path):
    fake_jobs(tmp_path, "@key", {"a|b <i> *c*": {0: 0.5}, r"$\nosuch{$": {0: 0.6}})
    main(["report", str(tmp_path)])
    assert all(name.startswith("'@key=") for name in summary(tmp_path))
    assert r"a\|b &lt;i> \*c\*" in (tmp_path / "summary.md").read_text("utf-8")


def test_names_stay_text_in_the_plot_and_in_the_terminal(tmp_path, capsys):
    names = [r"_a$\nosuch{$", "b\x1b[2J\nc"]
    for number, (name, value) in enumerate(product(names, (1, 2))):
        folder, overrides = RunFolder(tmp_path / str(number)), [name + "=1", rf"$\x{{$={value}"]
        folder.start(Job(overrides, config={"seed": 0, "number": number}))
        folder.finish({"val_accuracy": 0.5, "seconds": 1, "val_curve": [[1, 0.4], [2, 0.5]]})
    main(["report", str(tmp_path)])
    assert r"b\x1b[2J\nc=1" in capsys.readouterr().out
    legend = plot_sweep(read_variants([tmp_path]), "val").axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == [names[0] + "=1", r"b\x1b[2J\nc=1"]


def test_eps_gets_a_log_axis_and_categories_get_points(tmp_path):
    for key, values in {"zca.eps": ["1e-3", "0.1"], "way": ["a", "b"]}.items():
        (tmp_path / key).mkdir()
        fake_jobs(tmp_path / key, key, {value: {0: 0.5, 1: 0.6} for value in values})
    assert plot_sweep(read_variants([tmp_path / "zca.eps"]), "val").axes[0].get_xscale() == "log"
    axes = plot_sweep(read_variants([tmp_path / "way"]), "val").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["way=a", "way=b"]
    assert list(axes.lines[0].get_xdata()) == [50, 60]
    assert -2 < axes.get_xlim()[0] < axes.get_xlim()[1] < 102  # the interval reaches 118%


def test_a_sweep_ends_in_a_report_and_skips_finished_jobs_when_it_grows(tmp_path, capsys):
    train(tmp_path, *TINY, "preprocess=standardize,zca", "seed=0,1", sweep=True)
    assert "preprocess=zca" in capsys.readouterr().out.split("verdict")[1]
    assert Image.open(tmp_path / "summary.png").width > 1000
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("metrics.json")}
    train(tmp_path, *TINY, "preprocess=standardize,zca", "seed=2,1,0", sweep=True)
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert [row["count"] for row in summary(tmp_path).values()] == ["3", "3"]
    assert summary(tmp_path)["preprocess=standardize"]["verdict"] == "baseline"


def test_failed_and_diverged_jobs_cost_the_others_nothing(tmp_path):
    with pytest.raises(SystemExit, match="did not finish"):
        train(tmp_path, *TINY, "optimizer=sgd", "optimizer.lr=-1,1e30,0.1", sweep=True)
    assert [(row["count"], row["problems"]) for row in summary(tmp_path).values()] == [
        ("1", ""), ("0", "1 failed"), ("0", "1 diverged")
    ]  # fmt: skip


def test_a_search_maximizes_the_validation_accuracy(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["hydra/sweeper=search", "hydra.sweeper.n_trials=2"]
    train(tmp_path, *QUICK, *search, "preprocess.zca.eps=tag(log,interval(1e-5,1))", sweep=True)
    accuracies = [float(row["val_accuracy"]) for row in summary(tmp_path).values()]
    found = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert (len(accuracies), found["best_value"]) == (2, max(accuracies))


@pytest.mark.parametrize(
    ("choice", "package"),
    [
        ("hydra/launcher=parallel", "hydra-joblib-launcher"),
        ("hydra/launcher=slurm", "hydra-submitit-launcher"),
        ("hydra/launcher=submitit_local", "hydra-submitit-launcher"),
        ("hydra/sweeper=search", "hydra-optuna-sweeper"),
    ],
)
def test_a_missing_plugin_is_named_with_its_package(choice, package, tmp_path, monkeypatch):
    prepare_hydra()
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", deepcopy(store.repo))
    for group in ("launcher", "sweeper"):  # as without the plugins, which put their configs here
        store.repo["hydra"][group] = {"basic.yaml": store.repo["hydra"][group]["basic.yaml"]}
    with pytest.raises(SystemExit, match=f"extra: pip install {package}$"):
        train(tmp_path, *QUICK, choice, sweep=True)


def test_a_baseline_runs_once_beside_a_grid(tmp_path):
    grid = ["preprocess=standardize,zca", "preprocess.zca.eps=0.01,0.1", "seed=0,1"]
    train(tmp_path, *QUICK, *grid, sweep=True)
    assert {name: row["count"] for name, row in summary(tmp_path).items()} == {
        "preprocess=standardize": "2",
        "preprocess=zca preprocess.zca.eps=0.01": "2",
        "preprocess=zca preprocess.zca.eps=0.1": "2",
    }
    axes = plot_sweep(read_variants([tmp_path]), "val").axes[0]
    labels = [text.get_text() for text in axes.get_legend().texts]
    assert (axes.get_xscale(), labels) == ("log", ["preprocess=zca", "preprocess=standardize"])


def test_one_value_applies_to_the_jobs_that_have_its_key(tmp_path):
    train(tmp_path, *QUICK, "preprocess=none,pca", "preprocess.pca.components=5", sweep=True)
    assert set(summary(tmp_path)) == {
        "preprocess=none",
        "preprocess=pca preprocess.pca.components=5",
    }


@pytest.mark.parametrize("override", ["preprocess.zca.eps=1,2", "preprocess.pca.epsilon=1"])
def test_a_key_that_no_job_has_is_an_error(override, tmp_path):
    with pytest.raises(SystemExit, match=r"^Error: preprocess\..* is not in this config"):
        train(tmp_path, *QUICK, "preprocess=standardize,pca", override, sweep=True)
    assert not list(tmp_path.rglob("job.json"))


@pytest.mark.slow
def test_null_is_no_experiment_and_workers_read_ones_own_files(tmp_path):
    (tmp_path / "configs/experiment").mkdir(parents=True)
    (tmp_path / "configs/experiment/mine.yaml").write_text("val_size: 50\n", "utf-8-sig")
    assert compose(["experiment=null", "logger=null"]) == compose(["logger=none"])
    options = ["--config-dir", f"{tmp_path}/configs", "experiment=null,mine", *QUICK]
    parallel = (
        ["hydra/launcher=parallel"] if find_spec("hydra_plugins.hydra_joblib_launcher") else []
    )
    process = Forked(tmp_path, "-m", *options, *parallel, "hydra.sweep.dir=sweep")
    assert process.wait() == 0, process.output
    counts = {v.label: v.estimate("val_count").mean for v in read_variants([tmp_path])}
    assert counts == {"experiment=none": 144, "experiment=mine": 50}


def write_data(path, strength):
    labels = np.arange(200) % 4
    noise = np.random.default_rng(0).integers(0, 190, (200, 8, 8))
    images = noise + strength * (np.arange(8) // 2 == labels[:, None, None])
    np.savez(path, x_train=images.astype("uint8"), y_train=labels)
    return ["data=arrays", f"data.path={path}", "model=nearest_mean", "augment=none", "val_size=80"]


def test_a_result_is_done_only_for_the_same_data_and_is_never_pooled_with_other(tmp_path, capsys):
    train(tmp_path, *write_data(tmp_path / "d.npz", 60), "preprocess=none", "seed=0,1", sweep=True)
    options = [*write_data(tmp_path / "d.npz", 0), "preprocess=none"]
    train(tmp_path, *options, "seed=1,2", sweep=True)
    rows = list(summary(tmp_path).values())
    assert [(row["count"], row["verdict"]) for row in rows] == [
        ("1", "baseline"), ("2", "other data than the baseline's")
    ]  # fmt: skip
    assert (rows[1]["val_accuracy_difference"], float(rows[1]["val_accuracy"]) < 0.5) == ("", True)
    assert "The data changed" in capsys.readouterr().out
    train(tmp_path, *options, "seed=0,1,2", sweep=True)
    assert [row["count"] for row in summary(tmp_path).values()] == ["3"]


def test_a_changed_file_of_statistics_is_other_data(tmp_path):
    stored = [*QUICK, "preprocess=stored", f"preprocess.stored.path={tmp_path}/s.npz"]
    losses = set()
    for eps in (0.1, 10):
        exported = [f"{tmp_path}/s.npz", "--force", "data=digits", f"preprocess.zca.eps={eps}"]
        main(["export-stats", *exported])
        train(tmp_path, *stored, sweep=True)
        losses.add(read_variants([tmp_path])[0].estimate("val_loss").mean)
    assert len(losses) == 2


def test_a_job_whose_data_is_gone_fails_and_loses_no_training(tmp_path, capsys):
    options = [*write_data(tmp_path / "d.npz", 60), "model=linear", "trainer.max_epochs=2"]
    train(tmp_path, *options, sweep=True)
    before = summary(tmp_path)["as given"]["val_accuracy"]
    (tmp_path / "d.npz").rename(tmp_path / "away.npz")
    with pytest.raises(SystemExit, match="did not finish"):
        train(tmp_path, *options, sweep=True)
    assert summary(tmp_path)["as given"]["val_accuracy"] == ""
    (tmp_path / "away.npz").rename(tmp_path / "d.npz")
    capsys.readouterr()
    train(tmp_path, *options, sweep=True)
    assert summary(tmp_path)["as given"]["val_accuracy"] == before
    assert "epoch " not in capsys.readouterr().err


def test_an_unfinished_job_goes_on_from_its_checkpoint(tmp_path, monkeypatch, capsys):
    options = [*TINY, "checkpoint_steps=4", interfere(18)]
    with monkeypatch.context() as patch:
        patch.setenv("SEND_SIGNAL", str(signal.SIGTERM.value))
        with pytest.raises(SystemExit, match="143"):
            train(tmp_path / "sweep", *options, sweep=True)
    capsys.readouterr()
    train(tmp_path / "sweep", *options, sweep=True)
    assert [line[:9] for line in capsys.readouterr().err.splitlines()] == ["epoch   2"]
    train(tmp_path / "unbroken", *options)
    (job,) = (tmp_path / "sweep").glob("*/job.json")
    assert same_weights(weights(job.parent), weights(tmp_path / "unbroken"))


@pytest.mark.parametrize("seeds", [["subset.seed=0,1"], ["seed=0,1", "subset.seed=${seed}"]])
def test_draws_of_a_subset_are_pooled_and_paired_as_seeds_are(seeds, tmp_path):
    train(tmp_path, *QUICK, "subset.per_class=1,20", *seeds, sweep=True)
    few, many = read_variants([tmp_path])
    assert (few.label, many.label) == ("subset.per_class=1", "subset.per_class=20")
    assert len(set(few.values("test_accuracy").values())) == 2
    assert many.difference(few, "test_accuracy").count == 2


def test_folds_are_pooled_and_paired_as_seeds_are(tmp_path):
    for way, gain in {"a": 0, "b": 0.01}.items():
        for seed, fold in product(range(2), range(3)):
            folder = RunFolder(tmp_path / f"{way}{seed}{fold}")
            config = {"way": way, "seed": seed, "fold": fold, "folds": 3}
            folder.start(Job([f"way={way}", f"seed={seed}", f"fold={fold}"], config=config))
            accuracy = 0.5 + 0.1 * fold + gain * (1 + seed / 10)
            folder.finish({"val_accuracy": accuracy, "seconds": 1, "val_curve": []})
    main(["report", str(tmp_path)])
    row = summary(tmp_path)["way=b"]
    assert (row["count"], row["verdict"]) == ("6", "better")
    assert float(row["val_accuracy_difference"]) == pytest.approx(0.0105)
