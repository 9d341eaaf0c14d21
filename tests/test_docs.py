"""The manual's examples run, on small stand-ins for the files that they name."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torchvision
from forking import Forked
from helpers import ROOT, pictures, run, train
from PIL import Image
from slurm_stand_ins import use_slurm_stand_ins
from test_published import LABELS, write_cifar, write_idx

from whitelight import train as entry_point
from whitelight.app.cli import main
from whitelight.app.runs.folder import RunFolder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}

BLOCKS = {
    f"{page.name}-{number}": [shlex.split(line, comments=True) for line in block.splitlines()]
    for page in PAGES
    for number, block in enumerate(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S))
}
INSTALLING = ("make", "source")  # which is how the tests themselves got here
BRIEFLY = ["trainer.max_steps=1", "trainer.enable_progress_bar=false"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    write_cifar(tmp_path / "data")
    write_idx(tmp_path / "data", labels=LABELS % 2)
    Image.fromarray(pictures(1, (3, 70, 90))[0].permute(1, 2, 0).numpy()).save(
        tmp_path / "photo.jpg"
    )
    for number, image in enumerate(pictures(40)):
        (tmp_path / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(
            tmp_path / f"photos/{number % 2}/{number}.png"
        )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in EXAMPLES if EXAMPLES[p] and p != "commands.md"])
def test_a_pages_examples_run_in_order(page, project, monkeypatch):
    """They hold their own assertions."""
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # else its import asks the network
    names = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(block, names)


@pytest.mark.slow
def test_the_export_example_prints_what_predict_prints(project, capsys):
    train(Path("run"), "data=folder", "data.path=photos", "model=linear", "preprocess=patch_zca")
    main(["export-model", "run", "model.pt2"])
    main(["predict", "run", "photo.jpg"])
    exec(*EXAMPLES["commands.md"], {})
    *_, predicted, printed = capsys.readouterr().out.splitlines()
    assert predicted == f"photo.jpg\t{printed}"


def run_briefly(words):
    """Training takes one step. What starts no process of its own runs in this one."""
    if words[0] == "whitelight":
        return main(words[1:])
    if words[0] == "sbatch":
        return run([*words[:-1], shlex.join([*shlex.split(words[-1]), *BRIEFLY])])
    if words[0] == "torchrun":
        return run([*words, *BRIEFLY])
    assert words[:2] == ["python", "train.py"]
    if "-m" in words:
        words = [*words, "draw_result=false"]  # a picture for each job would double the time
    if any(word.startswith(("trainer=ddp", "hydra/launcher")) for word in words):
        process = Forked(Path.cwd(), *words[2:], *BRIEFLY)
        assert process.wait() == 0, process.output
        return None
    with mock.patch.object(sys, "argv", [*words[1:], *BRIEFLY]):
        return entry_point.main()


@pytest.mark.slow
@pytest.mark.parametrize("block", BLOCKS)
def test_a_blocks_commands_run_in_order(block, project, offline_trackers, tmp_path, monkeypatch):
    use_slurm_stand_ins(tmp_path, monkeypatch)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("WHITELIGHT_DATA", raising=False)
    monkeypatch.setattr(
        "timm.models._builder.load_state_dict_from_hf",
        lambda *_, **__: torchvision.models.resnet18().state_dict(),
    )
    shutil.copy(ROOT / "train.py", ".")
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    commands = [words for words in BLOCKS[block] if words[0] not in INSTALLING]
    for words in commands:
        run_briefly(words)
    states = [folder.state() for folder in RunFolder.all_under(tmp_path)]
    assert len(states) >= sum("train.py" in shlex.join(words) for words in commands)
    assert set(states) <= {"finished"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
