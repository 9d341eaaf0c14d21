"""The `whitelight` command."""

import csv
import json
import shutil
from unittest import mock

import numpy as np
import pytest
import scipy.io
import torch
from helpers import (
    collect,
    error,
    pictures,
    python,
    read_metrics,
    reference_standardize,
    reference_zca,
    train,
    unit,
)
from matplotlib.figure import Figure
from PIL import Image
from safetensors.numpy import load_file, save_file
from torchvision.transforms import v2

from whitelight.app.cli import main
from whitelight.datamodules import (
    ContrastNormalize,
    ImageDataModule,
    Pipeline,
    StoredWhitening,
    sources,
)

LABELS = np.arange(400) % 2
IMAGES = (pictures(400, (3, 6, 8)) * 0.8 + torch.tensor(LABELS).view(-1, 1, 1, 1) * 40).byte()
TRAIN, TEST = IMAGES[:300], IMAGES[300:]
WHITE = reference_zca(*(reference_standardize(unit(TRAIN), unit(x)) for x in (TRAIN, TEST)), 0.1)


def whitelight(*words):
    main([str(word) for word in words])


def write_arrays(folder):
    names = np.array(["dark", "light"])[LABELS]
    np.savez(folder / "d.npz", x_train=TRAIN, y_train=names[:300], x_test=TEST, y_test=names[300:])
    return [
        "data=arrays",
        f"data.path={folder}/d.npz",
        "val_size=0",
        "augment=none",
        "preprocess.zca.eps=0.1",
    ]


@pytest.fixture
def data(tmp_path):
    return write_arrays(tmp_path)


def test_help_imports_no_framework():
    python("""
import contextlib, sys
from whitelight.app.cli import main
with contextlib.suppress(SystemExit):
    main(["preview", "--help"])
assert not {"torch", "hydra", "numpy"} & set(sys.modules)
""")


@pytest.mark.slow
def test_commands_import_only_what_they_need(runs, data, tmp_path):
    Image.new("RGB", (8, 6)).save(tmp_path / "x.png")
    script = """
import sys
from whitelight.app.cli import main
run, *data = sys.argv[1:]
main(["report", run, "--output", "."])
assert "torch" not in sys.modules
main(["cache"])
assert "torchvision" not in sys.modules
main(["predict", run, "x.png"])
main(["export-model", run, "m.pt2"])
for command, out in {"preview": "p.png", "export-data": "w.npz", "export-stats": "s.npz"}.items():
    main([command, out, *data])
assert "lightning" not in sys.modules
"""
    assert python(script, runs / "cnn", *data, cwd=tmp_path).stdout.count("Wrote") == 4


def previewed(folder, *overrides):
    """The rows of pictures in the preview's figure, each (N, C, H, W), by their labels."""
    with mock.patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as save:
        whitelight("preview", folder / "p.png", *overrides)
    assert Image.open(folder / "p.png").width > 1000
    rows = {}
    for axes in save.call_args.args[0].axes[:2]:
        labels = [text.get_text() for text in axes.texts]
        for image in axes.images:
            row = labels[round(np.mean(image.get_extent()[2:]))]
            rows.setdefault(row, []).append(np.atleast_3d(image.get_array()).transpose(2, 0, 1))
    return {label: np.array(images) for label, images in rows.items()}


def test_the_preview_shows_each_steps_result(data, tmp_path):
    def stretched(images):
        return ((images - images.mean()) / (6 * images.std(ddof=1)) + 0.5).clip(0, 1)

    def class_means(images):
        return np.array([images[label::2].mean(0) for label in range(2)])

    pixels = unit(TRAIN)
    standardized = reference_standardize(pixels, pixels)
    white = reference_zca(standardized, standardized, 0.1)
    expected = {
        "original": pixels[:10],
        "Standardize": stretched(standardized[:10]),
        "ZCA": stretched(white[:10]),
        "reconstruction": pixels[:10],
        "class mean": class_means(pixels),
        "preprocessed": stretched(class_means(white)),
    }
    rows = previewed(tmp_path, *data)
    assert list(rows) == list(expected)
    assert [label for label in rows if error(rows[label], expected[label]) > 1e-4] == []


@pytest.mark.parametrize(
    ("overrides", "steps", "returns_to"),
    [
        ("augment=flip_shift", "RandomHorizontalFlip RandomCrop Standardize ZCA", "RandomCrop"),
        ("preprocess=none", "", None),
        ("preprocess=myrtle augment=none", "ContrastNormalize ZCA", "ContrastNormalize"),
        ("preprocess=patch_zca", "Standardize PatchZCA", "original"),
        ("preprocess=pca preprocess.pca.components=5", "Standardize PCA", None),
    ],
)
def test_the_preview_has_a_row_for_each_step(overrides, steps, returns_to, data, tmp_path):
    rows = previewed(tmp_path, *data[:-1], *overrides.split())
    back = ["reconstruction"] if steps else []
    assert list(rows) == ["original", *steps.split(), *back, "class mean", "preprocessed"]
    assert not returns_to or error(rows["reconstruction"], rows[returns_to]) < 1e-3


def test_exported_data_is_whitened_and_reads_back_as_it_is(data, tmp_path):
    out = tmp_path / "white.npz"
    whitelight("export-data", out, *data, "batch_size=64")
    with np.load(out) as arrays:
        assert error(arrays["x_test"], WHITE) < 1e-4
        assert arrays["y_train"].tolist() == LABELS[:300].tolist()
        back = ImageDataModule(sources.Arrays(path=out))
        assert np.array_equal(collect(back.batches("test"))[0], arrays["x_test"])
        assert back.classes == ["dark", "light"]
    again = ["data=arrays", f"data.path={out}", "val_size=0", "model=nearest_mean"]
    direct = train(tmp_path / "direct", *data, "model=nearest_mean")
    assert train(tmp_path / "unasked", *again)["test_loss"] == pytest.approx(
        direct["test_loss"], rel=1e-6
    )
    assert train(tmp_path / "asked", *again, "preprocess=zca")["test_loss"] != pytest.approx(
        direct["test_loss"], rel=1e-4
    )


@pytest.mark.parametrize(
    ("suffix", "load"), [("npz", np.load), ("safetensors", load_file), ("mat", scipy.io.loadmat)]
)
def test_exported_statistics_work_in_torchvision_and_load_as_a_step(suffix, load, data, tmp_path):
    out = tmp_path / f"stats.{suffix}"
    whitelight("export-stats", out, *data)
    arrays = load(str(out))
    linear = v2.LinearTransformation(
        torch.tensor(arrays["matrix"]), torch.tensor(arrays["mean"]).flatten()
    )
    assert error(linear(TEST / 255), WHITE) < 1e-4
    assert error(StoredWhitening(out)(TEST), WHITE) < 1e-4
    with pytest.raises(ValueError, match="records 'CHW'"):
        StoredWhitening(out, "HWC")(TEST)
    with pytest.raises(ValueError, match=r"shape \(3, 6, 8\)"):
        StoredWhitening(out)(TEST.mT)


@pytest.mark.parametrize(
    ("order", "axes"), [("CHW", (0, 1, 2, 3)), ("HWC", (0, 2, 3, 1)), ("CWH", (0, 1, 3, 2))]
)
def test_a_foreign_matrix_needs_its_order(order, axes, tmp_path):
    theirs = unit(TRAIN).transpose(axes)
    basis = theirs.mean(0) + np.eye(144).reshape(-1, *theirs.shape[1:])
    arrays = {
        "mu": theirs.mean(0).flatten(),
        "W": reference_zca(theirs, basis, 0.1).reshape(144, 144),
    }
    save_file(arrays, tmp_path / "m.safetensors")
    keys = {"mean_key": "mu", "matrix_key": "W"}
    found = StoredWhitening(tmp_path / "m.safetensors", order, **keys)(TEST)
    assert error(found, reference_zca(unit(TRAIN), unit(TEST), 0.1)) < 1e-4
    with pytest.raises(ValueError, match="Pass order="):
        StoredWhitening(tmp_path / "m.safetensors", **keys)(TEST)
    with pytest.raises(ValueError, match="mean_key"):
        StoredWhitening(tmp_path / "m.safetensors", order)(TEST)


def test_statistics_know_which_steps_came_before_them(data, tmp_path):
    whitelight("export-stats", tmp_path / "plain.npz", *data)
    whitelight("export-stats", tmp_path / "gcn.npz", *data, "preprocess=pylearn2")
    train_, test = (ContrastNormalize(55)(x).double().numpy() for x in (TRAIN, TEST))
    found = StoredWhitening(tmp_path / "gcn.npz")(torch.tensor(test))
    assert error(found, reference_zca(train_, test, 0.1, relative=False)) < 1e-4
    with pytest.raises(ValueError, match="must get pixels in 0-1 after ContrastNormalize"):
        StoredWhitening(tmp_path / "gcn.npz")(TEST)
    with pytest.raises(ValueError, match="must get pixels in 0-1"):
        Pipeline([ContrastNormalize(55), StoredWhitening(tmp_path / "plain.npz")])(TEST)


def test_no_file_is_overwritten_unasked_or_left_half_written(data, tmp_path, monkeypatch):
    out = tmp_path / "out/white.npz"
    out.parent.mkdir()
    out.write_text("mine")
    with pytest.raises(SystemExit, match="--force"):
        whitelight("export-data", out, *data)
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: PTH123, SIM115
        with pytest.raises(SystemExit, match="Error"):
            whitelight("export-data", out, "--force", *data)
    assert [path.read_text() for path in out.parent.iterdir()] == ["mine"]
    whitelight("export-data", out, "--force", *data)
    assert "x_train" in np.load(out)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Trained runs whose data and cache are gone."""
    folder, scratch = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("scratch")
    common = [
        *write_arrays(scratch)[:-1],
        f"cache_dir={scratch}",
        "trainer.max_epochs=2",
        "batch_size=50",
    ]
    train(
        folder / "cnn", *common, "augment=flip_shift", "model.widths=[8,8]", "average_weights=0.5"
    )
    train(folder / "means", *common, "model=nearest_mean", "preprocess=patch_zca")
    crop = "+eval_transform.crop={_target_:torchvision.transforms.v2.CenterCrop,size:same}"
    train(folder / "linear", *common, "model=linear", "preprocess=kip", crop)
    shutil.rmtree(scratch)
    return folder


def test_test_uses_the_runs_own_statistics(runs, tmp_path, capsys):
    names = np.array(["dark", "light"])[LABELS]
    np.savez(
        tmp_path / "d.npz", x_train=TRAIN // 4, y_train=names[:300], x_test=TEST, y_test=names[300:]
    )
    whitelight("test", runs / "cnn", "--data-dir", tmp_path / "d.npz")
    assert f"{read_metrics(runs / 'cnn')['test_accuracy']:.2%} of 100" in capsys.readouterr().out


def test_predict_needs_only_the_checkpoint(runs, tmp_path, capsys):
    paths = [tmp_path / f"{number}.png" for number in range(100)]
    for path, image in zip(paths, TEST, strict=True):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(path)
    whitelight("predict", shutil.copy(runs / "cnn/checkpoints/last.ckpt", tmp_path), *paths)
    said = [line.split("\t")[1] == "light" for line in capsys.readouterr().out.splitlines()]
    assert (said == LABELS[300:]).mean() == pytest.approx(
        read_metrics(runs / "cnn")["test_accuracy"]
    )


def test_predict_takes_a_folder_and_keeps_a_name_in_its_column(runs, tmp_path, capsys):
    paths = [tmp_path / "a\tb.png", tmp_path / "inner/c.jpg"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        Image.new("RGB", (20, 20)).save(path)
    whitelight("predict", runs / "cnn", tmp_path)
    rows = list(csv.reader(capsys.readouterr().out.splitlines(), delimiter="\t"))
    assert [(name, label) for name, label, _ in rows] == [(str(path), "dark") for path in paths]


@pytest.mark.slow
def test_exported_models_give_the_runs_figures_without_whitelight(runs, tmp_path):
    names = ["cnn", "means", "linear"]
    for name in names:
        for suffix in ("pt2", "onnx"):
            whitelight("export-model", runs / name, tmp_path / f"{name}.{suffix}")
    np.savez(tmp_path / "test.npz", x=TEST, y=LABELS[300:])
    script = """
import json, sys
sys.modules["whitelight"] = None
import numpy as np, onnxruntime, torch
x, y = map(torch.from_numpy, np.load("test.npz").values())
for name in sys.argv[1:]:
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    as_onnx = lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])
    for model in (torch.export.load(f"{name}.pt2").module(), as_onnx):
        logits = torch.cat([model(part) for part in x.split([1, 32, 67])])
        accuracy = (logits.argmax(1) == y).float().mean().item()
        print(json.dumps([accuracy, torch.nn.functional.cross_entropy(logits, y).item()]))
"""
    found = [json.loads(line) for line in python(script, *names, cwd=tmp_path).stdout.splitlines()]
    expected = [
        [m["test_accuracy"], m["test_loss"]]
        for m in map(read_metrics, (runs / n for n in names))
        for _ in range(2)
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_runs_no_code(runs, tmp_path):
    checkpoint = torch.load(runs / "cnn/checkpoints/last.ckpt", weights_only=True)
    torch.save(checkpoint | {"extra": Payload(tmp_path / "ran")}, tmp_path / "pickle.ckpt")
    with pytest.raises(SystemExit, match="not a checkpoint"):
        whitelight("test", tmp_path / "pickle.ckpt")
    for target in (
        "builtins.open",
        "whitelight.datamodules.storage.cache.Path",
        "torch.optim.sgd.torch.save",
    ):
        checkpoint["whitelight"]["settings"]["preprocess"]["x"] = {
            "_target_": target,
            "_args_": [f"{tmp_path}/ran", "w"],
        }
        torch.save(checkpoint, tmp_path / "config.ckpt")
        with pytest.raises(SystemExit, match="--trust"):
            whitelight("predict", tmp_path / "config.ckpt", "x.png")
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_is_refused(runs, tmp_path):
    checkpoint = torch.load(runs / "cnn/checkpoints/last.ckpt", weights_only=True)
    checkpoint["whitelight"]["version"] += 1
    torch.save(checkpoint, tmp_path / "newer.ckpt")
    with pytest.raises(SystemExit, match="newer whitelight"):
        whitelight("test", tmp_path / "newer.ckpt")


def test_formats_lists_the_model_and_each_kind_of_layer(capsys):
    whitelight("formats", "data=digits", "model.widths=[8]")
    rows = [line.split("  ")[0] for line in capsys.readouterr().out.splitlines()]
    assert {"whole model", "Conv2d", "BatchNorm2d", "MaxPool2d"} <= set(rows)
