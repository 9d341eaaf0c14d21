"""Views, row numbers, subsets and weighted epochs on two ranks, and resumes of them."""

import json
import sys

import pytest
from helpers import ROOT, run

SCRIPT = """
import json, sys
sys.path.append(sys.argv[2])
import torch
from helpers import numbered, numbers_of
from lightning.pytorch.callbacks import ModelCheckpoint
from recording import Recorder, make_trainer
from torchvision.transforms import v2
from whitelight.datamodules import FittedStep, ImageDataModule, Select, Views

class Shift(FittedStep):
    def fit(self, images):
        self.offset = torch.rand(1)  # differs between ranks, unless one sends it to the others
    def forward(self, images):
        return images + self.offset
    def inverse(self, images):
        return images - self.offset

def fit(path=None, **options):
    data = ImageDataModule(
        numbered(), augment=Views([], [v2.GaussianNoise()]), preprocess=[Shift()], batch_size=5,
        subset=Select(per_class=10), fold=(1, 4), return_index=True, **options,
    )
    saver = ModelCheckpoint(sys.argv[1], "{step}", every_n_train_steps=2, save_top_k=-1)
    saving = {} if path or options else {"enable_checkpointing": True, "callbacks": [saver]}
    make_trainer(devices=2, strategy="ddp", **saving).fit(model := Recorder(), data, ckpt_path=path)
    return [
        {"shown": numbers_of(data.inverse(plain)), "rows": rows.tolist(), "sum": float(noisy.sum())}
        for (plain, noisy), _, rows in model.seen["train"]
    ], float(data.transforms.preprocess[0].offset)

(whole, offset), weights = fit(), (torch.arange(103) % 3 == 0).float()
found = {"whole": whole, "offset": offset, "resumed": fit(f"{sys.argv[1]}/step=2.ckpt")[0]}
found["weighted"] = fit(sampling=weights)[0]
with open(f"{sys.argv[1]}/{torch.distributed.get_rank()}.json", "w") as file:
    json.dump(found, file)
torch.distributed.barrier()
"""


@pytest.mark.slow
def test_two_ranks_share_the_chosen_images_and_resume_exactly(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    run([sys.executable, tmp_path / "fit.py", tmp_path, ROOT / "tests"])
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert ranks[0]["offset"] == ranks[1]["offset"]
    assert len({row for rank in ranks for step in rank["whole"][:3] for row in step["rows"]}) == 30
    assert ranks[0]["weighted"][0]["rows"] != ranks[1]["weighted"][0]["rows"]
    for rank in ranks:
        assert [step["shown"] for step in rank["whole"]] == [step["rows"] for step in rank["whole"]]
        assert rank["resumed"] == rank["whole"][2:]
        assert {row % 3 for step in rank["weighted"] for row in step["rows"]} == {0}
