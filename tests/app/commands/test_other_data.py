"""`whitelight test` on other data, and its table of predictions."""

import csv

import numpy as np
import pytest
from helpers import pictures, train
from PIL import Image

from whitelight.app.cli import main

NAMES = np.array(["=1+1", 'b, "quoted"', "cat"])
LABELS = np.arange(150) % 3
# Each class is brighter in one channel, though not always enough to tell.
IMAGES = (pictures(150).numpy() * 0.8 + 14 * np.eye(3)[LABELS, :, None, None]).astype(np.uint8)
TEST = slice(120, None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    arrays = {"x_train": IMAGES[:120], "y_train": NAMES[LABELS[:120]]}
    np.savez(folder / "own.npz", **arrays, x_test=IMAGES[TEST], y_test=NAMES[LABELS[TEST]])
    options = ["model=nearest_mean", "augment=rotate_flip_crop", "subset.per_class=30"]
    train(folder / "run", "data=arrays", f"data.path={folder}/own.npz", *options)
    return folder


def predictions(folder, *arguments):
    out = folder / "out.csv"
    main([str(word) for word in ["test", folder / "run", "--out", out, "--force", *arguments]])
    with out.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def own(folder):
    return predictions(folder)


def test_the_table_has_the_accuracy_that_is_printed_and_no_formula(folder, capsys):
    rows = predictions(folder)
    assert [row["image"] for row in rows] == [str(row) for row in range(30)]
    assert [row["label"] for row in rows[:3]] == ["'=1+1", *NAMES[1:]]
    accuracy = np.mean([row["label"] == row["prediction"] for row in rows])
    assert 0.4 < accuracy < 1
    assert f"{accuracy:.2%} of 30 images" in capsys.readouterr().out


@pytest.mark.parametrize("labels", [LABELS, NAMES[LABELS], 0.7 * np.eye(3)[LABELS] + 0.1])
def test_arrays_get_the_runs_statistics_and_classes(labels, own, folder):
    """The labels may be places among the run's classes, as those of CIFAR-10-C are."""
    kept = np.flatnonzero(LABELS[TEST] > 0)  # numbered by themselves, these would shift
    np.save(folder / "x.npy", IMAGES[TEST][kept].transpose(0, 2, 3, 1))
    np.save(folder / "y.npy", labels[TEST][kept])
    found = predictions(folder, "--data", folder / "x.npy", "--labels", folder / "y.npy")
    assert [row | {"image": ""} for row in found] == [own[k] | {"image": ""} for k in kept]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_folder_is_listed_by_file(labelled, own, folder, tmp_path, capsys):
    expected = {}
    for row in (2, 5, 8):  # cats
        path = tmp_path / ("cat" * labelled) / f"{row}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(IMAGES[TEST][row].transpose(1, 2, 0)).save(path)
        expected[str(path)] = own[row] | {"image": str(path), "label": "cat" * labelled}
    assert predictions(folder, "--data", tmp_path) == list(expected.values())
    assert ("of 3 images" in capsys.readouterr().out) == labelled


def test_a_table_of_files(own, folder, tmp_path):
    Image.fromarray(IMAGES[TEST][2].transpose(1, 2, 0)).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("file,label\na.png,cat\n")
    assert predictions(folder, "--data", tmp_path / "list.csv") == [own[2] | {"image": "0"}]


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (IMAGES[:2], ["cat", "dog"], "no class 'dog'"),
        (IMAGES[:2], [0, 3], "no class '3'"),
        (IMAGES[:2, :, :6], [0, 1], r"takes images .* \(3, 8, 8\)"),
    ],
)
def test_data_that_does_not_fit_the_run_is_refused(images, labels, cause, folder, tmp_path):
    np.savez(tmp_path / "other.npz", x_train=images, y_train=labels)
    with pytest.raises(SystemExit, match=cause):
        predictions(folder, "--data", tmp_path / "other.npz")
