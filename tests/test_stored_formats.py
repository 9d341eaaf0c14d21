"""Files that a release wrote must open in every later one. Never regenerate those in `stored/`.

They come from the 8×8 digits of scikit-learn (Alpaydin and Kaynak), and from `pictures`.
"""

from pathlib import Path

import pytest
from helpers import collect, error, pictures, read_metrics, reference_zca, train, unit

from whitelight.app.commands.test import evaluate_run
from whitelight.app.runs.finished import FinishedRun
from whitelight.app.sweeps.results import read_variants
from whitelight.datamodules import ImageDataModule, StoredWhitening, sources

V1 = Path(__file__).parent / "stored/v1"
IMAGES = pictures(40, (1, 5, 6))
WHITE = reference_zca(unit(IMAGES), unit(IMAGES), 0.1)


@pytest.fixture(params=["v1", "v2"])
def run(request):
    """Version 2's has a subset, a fold, a best checkpoint, and fewer images than values."""
    return V1.with_name(request.param) / "run"


def test_a_run_gives_the_figures_that_it_stored(run):
    ((metrics,),) = (setting.finished.values() for setting in read_variants([run.parent]))
    found = evaluate_run(FinishedRun(run))[0].scores
    assert found["test_accuracy"] == metrics["test_accuracy"]
    assert found["test_loss"] == pytest.approx(metrics["test_loss"], rel=1e-4)


def test_a_run_trains_on(run, tmp_path):
    before, after = read_metrics(run), train(tmp_path, f"resume={run}", "trainer.max_epochs=5")
    assert after["val_curve"][:3] == before["val_curve"]
    assert len(after["val_curve"]) == 5
    assert after["test_accuracy"] > before["test_accuracy"] - 0.05


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "mat"])
def test_statistics(suffix):
    assert error(StoredWhitening(V1 / f"statistics.{suffix}")(IMAGES), WHITE) < 1e-4


def test_exported_data():
    data = ImageDataModule(sources.Arrays(path=V1 / "data.npz"), val_size=0)
    images, labels = collect(data.batches("train", augment=False))
    assert error(images, WHITE) < 1e-4
    assert (labels.tolist(), data.classes) == ([0, 1] * 20, ["0", "1"])
