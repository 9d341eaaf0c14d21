import csv
import json
import sys

import pytest
import scipy.stats
import yaml
from helpers import ROOT, TINY, run, train
from PIL import Image

from whitelight.app.cli import main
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


@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("joblib_launcher", ["hydra/launcher=parallel", "preprocess.zca.eps=0.1,1"]),
        ("submitit_launcher", ["hydra/launcher=submitit_local", "preprocess.zca.eps=0.1,1"]),
        (
            "optuna_sweeper",
            [
                "hydra/sweeper=search",
                "hydra.sweeper.n_trials=2",
                "preprocess.zca.eps=tag(log,interval(1e-5,1))",
            ],
        ),
    ],
)
def test_hydras_plugins(plugin, options, tmp_path):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}")
    run([sys.executable, ROOT / "train.py", "-m", f"hydra.sweep.dir={tmp_path}", *QUICK, *options])
    accuracies = [float(row["val_accuracy"]) for row in summary(tmp_path).values()]
    assert len(accuracies) == 2
    if plugin == "optuna_sweeper":
        assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())[
            "best_value"
        ] == max(accuracies)


def test_the_slurm_config_composes():
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    command = [
        sys.executable,
        ROOT / "train.py",
        "hydra/launcher=slurm",
        "--cfg",
        "hydra",
        "-p",
        "hydra.launcher",
    ]
    assert yaml.safe_load(run(command).stdout)["_target_"].endswith("SlurmLauncher")
