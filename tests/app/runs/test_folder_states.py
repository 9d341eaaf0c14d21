"""A run's folder holds one run, in one state."""

import csv
import io
import json
import signal
import sys

import numpy as np
import pytest
from app_callbacks import interfere
from forking import Forked
from helpers import pictures, read_metrics, same_weights, train, weights

from whitelight.app.cli import main
from whitelight.app.runs.folder import Job, RunFolder
from whitelight.app.sweeps.results import read_variants

LINEAR = ["data=digits", "model=linear", "trainer.max_epochs=2"]  # 11 steps an epoch


def contents(folder):
    names = ("job.json", "config.yaml", "metrics.json", "checkpoints/last.ckpt")
    return [(folder / name).read_bytes() for name in names]


def epochs_logged(folder):
    with (folder / "metrics.csv").open() as file:
        return [int(row["epoch"]) for row in csv.DictReader(file) if row["train_loss"]]


def test_a_run_that_diverges_has_nothing_of_the_earlier_one(tmp_path):
    train(tmp_path, *LINEAR)
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="diverged"):
        train(tmp_path, *LINEAR, "optimizer.lr=1e37")
    (variant,) = read_variants([tmp_path])
    assert (variant.finished, variant.problems[0][0]) == ({}, "diverged")
    assert RunFolder(tmp_path).job().config["optimizer"]["lr"] == 1e37
    assert not (tmp_path / "checkpoints/last.ckpt").exists()
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert contents(earlier) == before
    assert RunFolder(earlier).state() == "finished"


@pytest.mark.parametrize("refused", ["val_size=0.3 resume={}", "optimizer.lr=-1", "val_size=2.5"])
def test_a_refused_run_leaves_the_earlier_one_alone(refused, tmp_path):
    train(tmp_path, *LINEAR)
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="Error"):
        train(tmp_path, *LINEAR, *refused.format(tmp_path).split())
    assert contents(tmp_path) == before
    assert epochs_logged(tmp_path) == [0, 1]


def test_a_resume_in_place_keeps_the_rows_and_the_time(tmp_path):
    first = train(tmp_path, *LINEAR)
    longer = train(tmp_path, f"resume={tmp_path}", "trainer.max_epochs=4")
    assert epochs_logged(tmp_path) == [0, 1, 2, 3]
    assert longer["val_curve"][:2] == first["val_curve"]
    assert not (tmp_path / "earlier").exists()


def test_going_back_to_an_older_checkpoint_keeps_the_later_one(tmp_path):
    keep_all = (
        "+callbacks.each={_target_:lightning.pytorch.callbacks.ModelCheckpoint,save_top_k:-1}"
    )
    train(tmp_path, *LINEAR, keep_all)
    before = weights(tmp_path)
    older = min((tmp_path / "checkpoints/each").iterdir())
    train(tmp_path, f"resume={older}", "callbacks=none", "trainer.max_epochs=3")
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert same_weights(weights(earlier), before)
    assert not same_weights(weights(tmp_path), before)


def test_a_released_folder_with_an_error_beside_metrics_has_failed(tmp_path):
    (tmp_path / "metrics.json").write_text('{"version": 1, "val_accuracy": 0.9}')
    record = {"version": 1, "overrides": [], "order": [0, 0], "error": "Training diverged"}
    (tmp_path / "job.json").write_text(json.dumps(record))
    assert (RunFolder(tmp_path).state(), RunFolder(tmp_path).metrics()) == ("failed", None)
    (tmp_path / "job.json").write_text(json.dumps(record | {"version": 99}))
    with pytest.raises(SystemExit, match="newer whitelight"):
        main(["report", str(tmp_path)])


def test_a_start_removes_what_a_kill_has_left_and_none_of_the_users_files(tmp_path):
    for name in ("checkpoints/last.ckpt.x1.partial", "job.json.x2.partial", "mine.partial"):
        (tmp_path / name).mkdir(parents=True)
    RunFolder(tmp_path).start(Job())
    assert [path.name for path in tmp_path.rglob("*.partial")] == ["mine.partial"]


@pytest.mark.slow
def test_a_second_job_is_kept_out_and_a_sigterm_is_no_failure(tmp_path):
    (hold := tmp_path / "hold").touch()
    folder = RunFolder(tmp_path / "run")
    first = Forked(tmp_path, "hydra.run.dir=run", *LINEAR, interfere(15), HOLD=str(hold))
    with first.then_stopped_by(signal.SIGTERM):
        first.wait_for((tmp_path / "hold.0").exists)
        with pytest.raises(SystemExit, match="Another job is running"):
            train(folder.path, *LINEAR)
    assert (first.wait(), folder.state()) == (143, "started")
    assert folder.last.exists()


class Stopping:
    """Stands for a step of the work, during which the process is told to end."""

    def __call__(self, *_, **__):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("writer", ["torch.save", "numpy.save"])
def test_a_sigterm_during_a_write_leaves_no_partial_file(writer, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, Stopping())
    with pytest.raises(SystemExit) as stop:
        if writer == "torch.save":
            train(tmp_path, *LINEAR, sweep=True)
        else:
            main(["export-data", str(tmp_path / "white.npz"), "data=digits"])
    assert stop.value.code == 143
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("*.ckpt"), *tmp_path.rglob("*.npz")]
    assert "failed" not in [folder.state() for folder in RunFolder.all_under(tmp_path)]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_commands_survive_any_terminal(encoding, tmp_path, monkeypatch, capsys):
    np.savez(tmp_path / "d.npz", x_train=pictures(40), y_train=["猫", "a\x1b[2Jb"] * 20)
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding))
    options = ["data=arrays", f"data.path={tmp_path}/d.npz", "model=nearest_mean"]
    train(tmp_path / "写真", *options, "seed=0,1", sweep=True)
    main(["report", str(tmp_path / "写真")])
    terminal.flush()
    printed = terminal.buffer.getvalue().decode(encoding)
    assert printed.count(r"\u0394 validation") == 2
    assert r"classes: a\x1b[2Jb, \u732b" in printed
    assert "Traceback" not in capsys.readouterr().err
    assert "猫" in next(tmp_path.rglob("train.log")).read_text("utf-8")


def test_a_report_is_written_before_it_is_printed(tmp_path, monkeypatch):
    train(tmp_path, "data=digits", "model=nearest_mean")
    monkeypatch.setattr(sys, "stdout", closed := io.StringIO())
    closed.close()
    with pytest.raises(SystemExit, match="closed"):
        main(["report", str(tmp_path)])
    assert {path.suffix for path in tmp_path.glob("summary.*")} == {".csv", ".md", ".png"}
    assert read_metrics(tmp_path)
