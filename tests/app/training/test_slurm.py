"""Slurm: always against stand-ins for its commands, and against a real one if it is installed."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import hydra
import pytest
from app_callbacks import interfere
from forking import Forked
from helpers import ROOT, TINY, free_port, run, same_weights, train, weights
from omegaconf import OmegaConf
from slurm_stand_ins import use_slurm_stand_ins

from whitelight.app.build.cluster import launched_ranks
from whitelight.app.config.composing import explained
from whitelight.app.config.hydra_setup import prepare_hydra
from whitelight.app.runs.checkpoints import read_checkpoint
from whitelight.app.runs.folder import RunFolder

TWO_CPUS = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2"]
# What a batch script, or the only task of its `srun`, is given.
BATCH = {"SLURM_JOB_ID": "77", "SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
BATCH |= {"SLURM_NODEID": "0", "SLURM_JOB_NAME": "train", "SLURM_NODELIST": "127.0.0.1"}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    use_slurm_stand_ins(tmp_path, monkeypatch)


def launcher(*overrides):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    prepare_hydra()
    with explained(), hydra.initialize_config_module("whitelight.conf", version_base="1.3"):
        overrides = ["hydra/launcher=slurm", *overrides]
        config = hydra.compose("train", overrides, return_hydra_config=True)
        resolved = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    return [resolved[key] for key in ("nodes", "tasks_per_node", "gpus_per_node")]


def test_the_launcher_asks_for_a_task_and_a_gpu_for_each_device():
    assert launcher() == [1, 1, 1]
    assert launcher("trainer=ddp", "trainer.devices=4", "trainer.num_nodes=2") == [2, 4, 4]
    assert launcher("trainer=ddp", "hydra.launcher.tasks_per_node=8") == [1, 8, 8]
    assert launcher(*TWO_CPUS) == [1, 2, None]
    with pytest.raises(ValueError, match=r"needs a count, as in trainer\.devices=4"):
        launcher("trainer=ddp")


@pytest.mark.slow
def test_the_launcher_submits_a_job_whose_tasks_are_its_ranks(stand_ins, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    sweep = Forked(tmp_path, "-m", "hydra/launcher=slurm", *TINY, *TWO_CPUS)
    assert sweep.wait() == 0, sweep.output
    (folder,) = RunFolder.all_under(tmp_path / "multirun")
    assert (folder.state(), read_checkpoint(folder.last)["whitelight"]["ranks"]) == ("finished", 2)
    assert (folder.path.parent / "summary.csv").exists()


def test_only_srun_starts_ranks(monkeypatch):
    """Under `sbatch --ntasks=1 --gpus=4`, or with no srun at all, the job starts its own."""
    for name, value in BATCH.items():
        monkeypatch.setenv(name, value)
    assert launched_ranks() is None
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert launched_ranks() is None
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert launched_ranks() == 4


def test_tasks_that_arent_one_for_each_device_are_refused(stand_ins, tmp_path):
    tasks = BATCH | {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4"}
    process = Forked(tmp_path, *TINY, **tasks)
    assert process.wait() == 1
    assert (
        "4 processes were started, but trainer.devices × trainer.num_nodes is 1" in process.output
    )


@pytest.mark.slow
def test_a_requeued_script_skips_its_finished_run_and_goes_on_with_the_next(stand_ins, tmp_path):
    quick, long = ["data=digits", "model=nearest_mean"], [*TINY, interfere(15)]
    assert Forked(tmp_path, *quick, **BATCH).wait() == 0
    (hold := tmp_path / "hold").touch()
    with Forked(tmp_path, *long, HOLD=str(hold), **BATCH).then_stopped_by(signal.SIGTERM) as first:
        first.wait_for((tmp_path / "hold.0").exists)
        os.kill(first.pid, signal.SIGUSR1)
        first.wait_for(lambda: (asked := tmp_path / "scontrol.txt").exists() and asked.read_text())
    assert (tmp_path / "scontrol.txt").read_text() == "requeue 77\n"
    for options, message in ((quick, "finished before"), (long, "goes on from")):
        again = Forked(tmp_path, *options, SLURM_RESTART_COUNT="1", **BATCH)
        assert (again.wait(), message in again.output) == (0, True), again.output
    train(tmp_path / "unbroken", *long)
    _, folder = sorted(
        RunFolder.all_under(tmp_path / "outputs/slurm-77"), key=lambda f: f.job().order
    )
    assert same_weights(weights(folder.path), weights(tmp_path / "unbroken"))


SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,requeue_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=test Nodes=ALL Default=YES State=UP
"""


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def real_slurm(tmp_path_factory, tmp_path, monkeypatch):
    """A cluster of one node on loopback, with daemons and a key of its own."""
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged"))):
        pytest.skip("Slurm isn't installed")
    host, home = socket.gethostname().split(".")[0], tmp_path_factory.mktemp("slurm")
    if socket.gethostbyname(host) != "127.0.0.1":
        pytest.skip("Slurm would listen on the host's address, which isn't loopback")
    for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH"))]:
        monkeypatch.delenv(name)
    ports, user = (free_port(), free_port()), getpass.getuser()
    (home / "slurm.conf").write_text(
        SLURM_CONF.format(host=host, home=home, ports=ports, user=user)
    )
    (home / "key").write_bytes(os.urandom(128))
    (home / "key").chmod(0o600)
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    files = {"socket": "munge.socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "-F", "-f", *(f"--{flag}={home / name}" for flag, name in files.items())]
    with ExitStack() as running, (home / "daemons.log").open("w") as log:
        for command in (munged, ["slurmctld", "-D", "-i"], ["slurmd", "-D"]):
            daemon = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(daemon.terminate)
            wait_until((home / "munge.socket").exists)
        wait_until(lambda: run(["sinfo", "-h", "-o", "%T"], check=False).stdout.strip() == "idle")
        yield
        run(["scancel", "--partition=test"])
        wait_until(lambda: not run(["squeue", "-h"]).stdout)


@pytest.mark.slow
def test_real_slurm_requeues_one_task_with_two_ranks_and_runs_a_launched_sweep(
    real_slurm, tmp_path
):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    options = [*TINY, *TWO_CPUS, interfere(8)]
    (hold := tmp_path / "hold").touch()
    command = shlex.join([sys.executable, str(ROOT / "train.py"), *options])
    submit = ["sbatch", "--parsable", "--ntasks=1", "--open-mode=append", "--output=job.txt"]
    job = run([*submit, f"--export=ALL,HOLD={hold}", "--wrap", f"srun {command}"]).stdout.strip()
    wait_until((tmp_path / "hold.1").exists)
    run(["scontrol", "requeue", job])
    wait_until(lambda: run(["squeue", "-h", "-o", "%T"]).stdout.strip() == "PENDING")
    hold.unlink()
    run(["scontrol", "update", f"JobId={job}", "StartTime=now"])

    sweep = Forked(
        tmp_path, "-m", "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", *options
    )
    assert sweep.wait() == 0, sweep.output
    wait_until(lambda: not run(["squeue", "-h"]).stdout)
    (requeued,), (launched,) = (RunFolder.all_under(tmp_path / n) for n in ("outputs", "multirun"))
    assert "goes on from" in (tmp_path / "job.txt").read_text("utf-8")
    assert (requeued.state(), launched.state()) == ("finished", "finished")
    assert read_checkpoint(requeued.last)["whitelight"]["ranks"] == 2
    assert same_weights(weights(requeued.path), weights(launched.path))
