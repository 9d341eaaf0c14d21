"""What each subcommand of `whitelight` does. Each imports only what it needs."""
# ruff: noqa: PLC0415

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from tabulate import tabulate

if TYPE_CHECKING:
    from whitelight.datamodules import ImageDataModule

    from .settings import Settings


def _check_suffix(out: Path, *suffixes: str) -> None:
    if out.suffix.lower() not in suffixes:
        raise ValueError(f"{out} must end in {' or '.join(suffixes)}.")


def _configured(
    overrides: list[str], config_dir: Path | None
) -> tuple["Settings", "ImageDataModule"]:
    from .build import build_data, build_source, skip_second_whitening
    from .settings import compose

    settings = compose(overrides, config_dir)
    source = build_source(settings)
    skip_second_whitening(settings, source, overrides)
    return settings, build_data(settings, source)


def preview(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    from .preview import write_preview

    _check_suffix(out, ".png", ".pdf", ".svg")
    write_preview(_configured(overrides, config_dir)[1], out)
    print(f"Wrote {out}")


def export_data(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    from .export import write_data

    _check_suffix(out, ".npz")
    write_data(_configured(overrides, config_dir)[1], out)
    print(f"Wrote {out}")


def export_stats(out: Path, overrides: list[str], config_dir: Path | None) -> None:
    from whitelight.datamodules.steps.matrix_files import SUFFIXES

    from .export import write_statistics

    _check_suffix(out, *SUFFIXES)
    applies_to = write_statistics(_configured(overrides, config_dir)[1], out)
    print(f"Wrote {out}: (x − mean) @ matrix, where x is {applies_to}, flattened as CHW")


def export_model(run: Path, out: Path, trust: bool) -> None:
    from .export import write_model
    from .trained import TrainedRun

    _check_suffix(out, ".pt2", ".onnx")
    trained = TrainedRun(run, trust=trust)
    write_model(trained, out)
    print(f"Wrote {out}: uint8 images (N, {', '.join(map(str, trained.image_shape))}) to logits")


def test(run: Path, data_dir: Path | None, cache_dir: Path | None, trust: bool) -> None:
    from .run import summary
    from .trained import TrainedRun

    print(summary(TrainedRun(run, trust=trust).test(data_dir, cache_dir)))


def predict(run: Path, images: list[Path], trust: bool) -> None:
    from .trained import TrainedRun

    for path, (name, probability) in zip(
        images, TrainedRun(run, trust=trust).predict(images), strict=True
    ):
        print(f"{path}\t{name}\t{probability:.3f}")


def formats(overrides: list[str], config_dir: Path | None) -> None:
    from .build import build_classifier
    from .formats import probe_batch, time_formats, time_layers
    from .trainer import build_trainer, quiet_libraries

    quiet_libraries()
    settings, data = _configured(overrides, config_dir)
    trainer, classifier = build_trainer(settings, None), build_classifier(settings)
    classifier.build(data.shape, len(data.classes))
    plugin, images = trainer.precision_plugin, probe_batch(trainer, data)
    trial = plugin.convert_module(classifier.network), images, plugin.forward_context
    timings = {"whole model": time_formats(*trial), **time_layers(*trial)}
    rows = [
        {
            "ms a step": name,
            **{key: 1e3 * s for key, s in pair.items()},
            "faster": min(pair, key=pair.__getitem__),
        }
        for name, pair in timings.items()
    ]
    print(f"Batches of {tuple(images.shape)} on {images.device}, {trainer.precision}")
    print(tabulate(rows, "keys", floatfmt=".2f"))


def report(folders: list[Path], output: Path | None) -> None:
    from .report import write_report

    write_report(folders, output or folders[0])


def cache(action: str, cache_dir: Path | None) -> None:
    from whitelight.datamodules.cache import Cache

    store = Cache(cache_dir)
    entries = {path.name: path.stat() for path in store.entries()}
    if action == "clear":
        store.clear()
    elif entries:
        rows = [
            [name, stat.st_size / 1e6, f"{datetime.fromtimestamp(stat.st_mtime):%Y-%m-%d %H:%M}"]
            for name, stat in entries.items()
        ]
        print(tabulate(rows, ["entry", "MB", "written"], floatfmt=".1f"))
    size = sum(stat.st_size for stat in entries.values()) / 1e6
    verb = "Deleted " if action == "clear" else ""
    print(f"{verb}{len(entries)} entries, {size:.1f} MB, in {store.folder}")
