"""Several processes on the CPU, on sizes that they don't divide."""

import json
import socket
import subprocess
import sys
import time

import psutil
import pytest
from helpers import ROOT, TINY, read_metrics, run, same_weights, train, train_command, weights

from whitelight.app.commands.test import scores
from whitelight.app.runs.finished import FinishedRun

DDP = ["trainer=ddp", "trainer.accelerator=cpu"]
RECORD = """
import json, sys
import lightning as L, torch
from torchvision.transforms import v2
from whitelight.datamodules import ImageDataModule, Standardize, sources

class Recorder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = {"train": [], "val": [], "noise": []}
    def training_step(self, batch):
        pixels = step.inverse(batch[0])[:, 0, 0, 0] * 255
        self.seen["train"] += pixels.round().int().tolist()
        self.seen["noise"] += (pixels - pixels.round()).tolist()
        return self.weight
    def validation_step(self, batch):
        self.seen["val"] += (step.inverse(batch[0])[:, 0, 0, 0] * 255).round().int().tolist()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

step = Standardize()
images = torch.arange(1, 102, dtype=torch.uint8).view(-1, 1, 1).expand(-1, 2, 2)
data = ImageDataModule(
    sources.Arrays((images, torch.arange(101) % 2)), augment=[v2.GaussianNoise(sigma=2e-4)],
    preprocess=[step], batch_size=10, val_size=31,
)
model = Recorder()
trainer = L.Trainer(accelerator="cpu", devices=3, strategy="ddp", max_epochs=1, barebones=True)
trainer.fit(model, datamodule=data)
with open(f"{sys.argv[1]}/{trainer.global_rank}.json", "w") as file:
    json.dump(model.seen, file)
trainer.strategy.barrier()
"""


def test_ranks_see_disjoint_images_with_their_own_draws(tmp_path):
    (tmp_path / "record.py").write_text(RECORD)
    run([sys.executable, tmp_path / "record.py", tmp_path])
    seen = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    assert [(len(rank["train"]), len(rank["val"])) for rank in seen] == [
        (23, 11),
        (23, 10),
        (23, 10),
    ]
    assert len({image for rank in seen for image in rank["train"] + rank["val"]}) == 100
    assert max(abs(a - b) for a, b in zip(seen[0]["noise"], seen[1]["noise"], strict=True)) > 0.01


def test_three_ranks_give_one_ranks_figures_for_nearest_mean(tmp_path):
    options = ["data=digits", "model=nearest_mean", "val_size=100", "batch_size=33"]
    run(train_command(tmp_path / "three", *options, *DDP, "trainer.devices=3"))
    three, one = read_metrics(tmp_path / "three"), train(tmp_path / "one", *options)
    for key in ("val_count", "test_count", "val_accuracy", "test_accuracy", "test_loss"):
        assert three[key] == pytest.approx(one[key], rel=1e-5)


def test_a_sweep_runs_each_job_once(tmp_path):
    command = [sys.executable, ROOT / "train.py", "-m", f"hydra.sweep.dir={tmp_path}/sweep"]
    options = ["trainer.devices=2", "seed=0,1", "memory_format=auto", f"cache_dir={tmp_path}/cache"]
    result = run([*command, *TINY, *DDP, *options], cwd=tmp_path)
    output = result.stdout + result.stderr
    assert [output.count(line) for line in ("Fitting ZCA", "Timing both", "test accuracy ")] == [
        1,
        1,
        2,
    ]
    assert len(list(tmp_path.rglob("last.ckpt"))) == 2


def test_two_nodes_fit_once_and_count_each_image_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
    ]
    nodes = [
        subprocess.Popen(
            [
                *torchrun,
                *(f"--master-port={port}", f"--node-rank={node}"),
                *train_command(tmp_path / f"node{node}", *TINY, *DDP)[1:],
                *("trainer.devices=1", "trainer.num_nodes=2", f"cache_dir={tmp_path}/cache{node}"),
            ],
            stdout=subprocess.PIPE,
            text=True,
        )
        for node in range(2)
    ]
    outputs = [node.communicate(timeout=200)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0]
    assert "".join(outputs).count("Fitting ZCA") == 1
    # One rank, with rank 0's weights and statistics, must give what the two gave together.
    together, alone = read_metrics(tmp_path / "node0"), scores(FinishedRun(tmp_path / "node0"))
    for key in ("test_count", "test_accuracy", "test_loss"):
        assert together[key] == pytest.approx(alone[key], rel=1e-5)


def test_a_rank_that_dies_fails_the_run_and_it_resumes(tmp_path):
    options = [*TINY, *DDP, "trainer.devices=2", "batch_size=16", "trainer.max_epochs=4"]
    with subprocess.Popen(
        train_command(tmp_path / "killed", *options), stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "killed/checkpoints/last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.02)
        next(
            c
            for c in psutil.Process(process.pid).children()
            if "spawn_main" in " ".join(c.cmdline())
        ).kill()
        errors = process.communicate(timeout=100)[1]
    assert process.returncode != 0
    assert "Error: Rank" in errors
    assert not (tmp_path / "killed/metrics.json").exists()
    run(train_command(tmp_path / "resumed", f"resume={tmp_path}/killed"))
    run(train_command(tmp_path / "unbroken", *options))
    assert same_weights(weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"))
