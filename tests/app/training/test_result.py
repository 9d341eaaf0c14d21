"""What a finished run shows: its picture, and its accuracy by class."""

import numpy as np
import pytest
import torch
from helpers import pictures, train
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from whitelight.app.training.result_figure import write_figure
from whitelight.models import Predictions

NAMES = np.array(["$\\frac$", "_b", "猫"])


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (save(f, *a, **k), saved.append(f)))
    return saved


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_run_shows_the_images_that_it_got_wrong(split, figures, tmp_path):
    """Each class has a colour, but the last two look alike. Without test labels, val is shown."""
    labels = np.arange(90) % 3
    colours = 150 * np.eye(3)[labels.clip(0, 1), :, None, None]
    images = (pictures(90).numpy() // 4 + colours).astype(np.uint8)
    names = NAMES[labels]
    test_names = names[60:] if split == "test" else np.full(30, "-1")
    arrays = {"x_train": images[:60], "y_train": names[:60]}
    np.savez(tmp_path / "d.npz", **arrays, x_test=images[60:], y_test=test_names)
    options = ["model=nearest_mean", "preprocess=none", "val_size=30", "draw_result=true"]
    metrics = train(tmp_path / "run", "data=arrays", f"data.path={tmp_path}/d.npz", *options)

    by_class = metrics[f"{split}_class_accuracy"]
    assert (list(by_class), by_class[NAMES[0]]) == (list(NAMES), 1)
    assert np.mean(list(by_class.values())) == pytest.approx(metrics[f"{split}_accuracy"])
    assert metrics[f"{split}_accuracy_top5"] == 1
    assert Image.open(tmp_path / "run/result.png").width > 1000
    mistakes = figures[0].axes[-1]
    assert len(mistakes.images) == round(30 * (1 - metrics[f"{split}_accuracy"])) > 0
    for shown, caption in zip(mistakes.images, mistakes.texts, strict=True):
        pixels = np.rint(255 * shown.get_array()).transpose(2, 0, 1)
        (row,) = np.flatnonzero((images == pixels).all((1, 2, 3)))
        assert (row >= 60) == (split == "test")
        assert caption.get_text().startswith(f"{names[row]}\n→ {NAMES[3 - labels[row]]}")


def test_a_hundred_names_fit_on_the_page_without_touching(figures, tmp_path):
    """Of more classes, those with the fewest right answers are the ones that are shown."""
    classes, labels = (
        [f"class {number:03} with a long name" for number in range(120)],
        torch.arange(120),
    )
    predictions = Predictions.of(torch.eye(120)[labels.where(labels < 110, 0)], labels)
    curves = {"Loss": {"training": [[1, 2.0], [2, 1.0]]}}
    write_figure(tmp_path / "a.png", "", classes, curves, predictions, lambda at: pictures(len(at)))
    (figure,) = figures
    names = [
        t for t in figure.findobj(Text) if t.get_text().startswith("class") and t.get_size() == 7
    ]
    assert {int(text.get_text().split()[1]) for text in names} == {*range(90), *range(110, 120)}
    for rotation in (0, 90):
        boxes = [text.get_window_extent() for text in names if text.get_rotation() == rotation]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
