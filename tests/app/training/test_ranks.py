"""Several processes on the CPU, on sizes that they don't divide."""

import json
import os
import signal
import sys

import psutil
import pytest
from app_callbacks import interfere, spoil
from forking import Forked
from helpers import TINY, free_port, read_metrics, run, same_weights, train, weights

from whitelight.app.commands.test import evaluate_run
from whitelight.app.runs.finished import FinishedRun
from whitelight.app.runs.folder import RunFolder

DDP = ["trainer=ddp", "trainer.accelerator=cpu"]
TWO = [*TINY, "batch_size=128"]  # 6 steps an epoch on two ranks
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


@pytest.mark.slow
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


def as_ranks(folder, count, *words, nodes=1):
    """Start the ranks as torchrun does. `{rank}` in a word is replaced."""
    each = count // nodes
    words = [*words, *DDP, f"trainer.devices={each}", f"trainer.num_nodes={nodes}"]
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": count}
    common |= {"TORCHELASTIC_RUN_ID": "test", "LOCAL_WORLD_SIZE": each}
    ranks = []
    for rank in range(count):
        own = common | {"RANK": rank, "LOCAL_RANK": rank % each, "GROUP_RANK": rank // each}
        environment = {name: str(value) for name, value in own.items()}
        ranks.append(
            Forked(folder, *(w.replace("{rank}", str(rank)) for w in words), **environment)
        )
    assert [rank.wait() for rank in ranks] == [0] * count, [rank.output for rank in ranks]
    return "".join(rank.output for rank in ranks)


@pytest.mark.slow
def test_three_ranks_give_one_ranks_figures_for_nearest_mean(tmp_path):
    options = ["data=digits", "model=nearest_mean", "val_size=100", "batch_size=33"]
    as_ranks(tmp_path, 3, "hydra.run.dir=three", *options)
    three, one = read_metrics(tmp_path / "three"), train(tmp_path / "one", *options)
    for key in ("val_count", "test_count", "val_accuracy", "test_accuracy", "test_loss"):
        assert three[key] == pytest.approx(one[key], rel=1e-5)


@pytest.mark.slow
def test_two_nodes_fit_once_and_count_each_image_once(tmp_path):
    own = ["hydra.run.dir=node{rank}", "cache_dir=cache{rank}"]
    best = ["checkpoint=best", spoil(1), "memory_format=auto"]
    output = as_ranks(tmp_path, 2, *own, *TINY, *best, nodes=2)
    assert (output.count("Fitting ZCA"), output.count("Timing both")) == (1, 1)
    # One rank, with rank 0's weights and statistics, must give what the two gave together.
    together = read_metrics(tmp_path / "node0")
    alone = evaluate_run(FinishedRun(tmp_path / "node0"))[0].scores
    assert together["best_epoch"] == 1
    for key in ("test_count", "test_accuracy", "test_loss"):
        assert together[key] == pytest.approx(alone[key], rel=1e-5)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    as_ranks(folder, 2, "hydra.run.dir=.", *TWO)
    return weights(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("whom", "number", "code", "state"),
    [("a rank", signal.SIGKILL, 1, "failed"), ("the sweep", signal.SIGTERM, 143, "started")],
)
def test_a_sweeps_own_ranks_are_stopped_and_go_on(whom, number, code, state, unbroken, tmp_path):
    (hold := tmp_path / "hold").touch()
    words = ["-m", "hydra.sweep.dir=sweep", *TWO, *DDP, interfere(8)]
    words += ["trainer.devices=2", "trainer.num_nodes=1"]
    sweep = Forked(tmp_path, *words, HOLD=str(hold))
    sweep.wait_for(lambda: all((tmp_path / f"hold.{rank}").exists() for rank in range(2)))
    ranks = [psutil.Process(int((tmp_path / f"hold.{rank}").read_text())) for rank in range(2)]
    os.kill(ranks[1].pid if whom == "a rank" else sweep.pid, number)
    assert sweep.wait() == code, sweep.output
    assert ("Error: Rank 1" in sweep.output) == (state == "failed")
    assert not any(rank.is_running() for rank in ranks)
    (folder,) = RunFolder.all_under(tmp_path / "sweep")
    assert folder.state() == state
    assert "goes on from" in as_ranks(tmp_path, 2, *words)
    assert same_weights(weights(folder.path), unbroken)
