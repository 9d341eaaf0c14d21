"""Every logger gets the settings, the learning rate and the final figures. Nothing goes online."""

import csv
import json

import pytest
import yaml
from helpers import read_metrics, train

RUN = ["data=digits", "model=linear", "optimizer.lr=0.01", "trainer.max_epochs=2"]
RATES = [0.01, 0.005]  # as each epoch starts, under linear decay

pytestmark = pytest.mark.usefixtures("offline_trackers")


def test_csv(tmp_path):
    metrics = train(tmp_path, *RUN, "trainer.log_every_n_steps=5")
    with (tmp_path / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    rates = {int(row["step"]): float(row["lr"]) for row in rows if row["lr"]}
    assert rates == pytest.approx({s: 0.01 * (1 - s / 22) for s in (0, 4, 9, 11, 14, 19)})
    assert float(rows[-1]["test_accuracy"]) == metrics["test_accuracy"]
    assert yaml.safe_load((tmp_path / "hparams.yaml").read_text())["optimizer"]["lr"] == 0.01


def test_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    hparams = pytest.importorskip("tensorboard.plugins.hparams.metadata")
    metrics = train(tmp_path, *RUN, "logger=tensorboard")
    read = events.EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for event in read.Scalars("lr")] == pytest.approx(RATES)
    assert read.Scalars("test_accuracy")[-1].value == pytest.approx(metrics["test_accuracy"])
    content = read.PluginTagToContent("hparams")
    start = hparams.parse_session_start_info_plugin_data(content[hparams.SESSION_START_INFO_TAG])
    assert start.hparams["optimizer/lr"].number_value == 0.01
    shown = hparams.parse_experiment_plugin_data(content[hparams.EXPERIMENT_TAG]).metric_infos
    assert "test_accuracy" in [info.name.tag for info in shown]


@pytest.mark.slow
def test_mlflow_gets_a_run_for_each_job_with_its_status(tmp_path):
    mlflow = pytest.importorskip("mlflow")
    with pytest.raises(SystemExit, match="did not finish"):
        train(tmp_path / "sweep", *RUN, "optimizer.lr=0.01,1e37", "logger=mlflow", sweep=True)
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs(client.get_experiment_by_name("whitelight").experiment_id)
    by_status = {run.info.status: run for run in runs}
    assert by_status.keys() == {"FINISHED", "FAILED"}
    run = by_status["FINISHED"]
    metrics = read_metrics(tmp_path / "sweep" / run.info.run_name)
    assert run.data.params["optimizer/lr"] == "0.01"
    assert run.data.metrics["test_accuracy"] == metrics["test_accuracy"]
    rates = [point.value for point in client.get_metric_history(run.info.run_id, "lr")]
    assert rates == pytest.approx(RATES)


def test_wandb_gets_a_run_for_each_job(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    finish, seen = wandb.Run.finish, []

    def look_and_finish(run, **options):
        seen.append((run.name, dict(run.config), json.loads(json.dumps(run.summary._as_dict()))))
        finish(run, **options)

    monkeypatch.setattr(wandb.Run, "finish", look_and_finish)
    try:
        train(tmp_path, *RUN, "seed=0,1", "logger=wandb", sweep=True)
    finally:
        wandb.teardown()
    assert [config["seed"] for _, config, _ in seen] == [0, 1]
    for name, _, figures in seen:
        assert figures["test_accuracy"] == read_metrics(tmp_path / name)["test_accuracy"]
        assert figures["lr"] == pytest.approx(RATES[-1])
        assert list((tmp_path / name).glob("wandb/offline-run-*/*.wandb"))
