"""`predict` and exported models read pixels as the run's source did."""

import json

import numpy as np
import pytest
import tifffile
import torch
from helpers import pictures, train

from whitelight.app.cli import main
from whitelight.app.runs.finished import FinishedRun
from whitelight.datamodules import sources


@pytest.mark.parametrize(("dtype", "white", "bands"), [("uint16", 4095, 5), ("uint8", 100, 3)])
def test_a_runs_pixel_range_outlasts_it(dtype, white, bands, tmp_path, capsys):
    values = (pictures(24, (bands, 8, 8)).numpy() / 255 * white).astype(dtype)
    for number, image in enumerate(values):
        (folder := tmp_path / f"images/{number // 12}").mkdir(parents=True, exist_ok=True)
        options = {"photometric": "minisblack", "planarconfig": "separate"}
        tifffile.imwrite(folder / f"{number:02}.tif", image, **options)
    data = [f"path={tmp_path}/images", "size=8", f"channels={bands}", f"pixel_range=[0,{white}]"]
    settings = ["data=folder", "model=linear", "preprocess=standardize", "trainer.max_epochs=1"]
    train(tmp_path / "run", *settings, *(f"data.{option}" for option in data))
    run = FinishedRun(tmp_path / "run")
    with torch.no_grad():
        expected = run.network()(run.preprocessor()(torch.tensor(values / white).float()))

    capsys.readouterr()
    main(["predict", str(tmp_path / "run"), *sources.list_images(tmp_path / "images")])
    printed = [float(line.split("\t")[2]) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose(printed, expected.softmax(1).amax(1), atol=1e-3)

    main(["export-model", str(tmp_path / "run"), str(tmp_path / "model.pt2")])
    notes = {"pixel_range": ""}
    model = torch.export.load(tmp_path / "model.pt2", extra_files=notes).module()
    images = torch.tensor(values if dtype == "uint8" else values.astype("float32"))
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=1e-4)
    assert json.loads(notes["pixel_range"]) == [0, white]
