"""Images that a run has not seen, read as its own were and labelled with its classes."""

from pathlib import Path

import torch

from whitelight.datamodules import sources
from whitelight.datamodules.storage import Cache

from ..runs.finished import FinishedRun

TABLE_OPTIONS = ("image", "label", "shape", "size", "channels")


def open_source(run: FinishedRun, path: Path, labels: Path | None) -> sources.Source:
    """The kind of source follows from the path's suffix."""
    own, suffix = run.settings.data, path.suffix.lower()
    pixel_range = own.get("pixel_range")
    if not path.exists():
        raise ValueError(f"There is no {path}.")
    if labels and suffix != ".npy":
        raise ValueError(f"--labels is for images in an .npy file, and {path} isn't one.")
    if path.is_dir():
        channels, *size = run.image_shape
        return sources.Folder(path, size, channels=channels, pixel_range=pixel_range)
    if suffix == ".npy":
        return sources.Arrays((path, labels) if labels else path, pixel_range=pixel_range)
    if suffix == ".npz":
        return sources.Arrays(path=path, pixel_range=pixel_range)
    if suffix in (".csv", ".parquet"):
        was_table = own["_target_"].endswith(".Table")
        options = {key: own[key] for key in TABLE_OPTIONS if was_table and key in own}
        return sources.Table(path, pixel_range=pixel_range, **options)
    raise ValueError(
        f"--data takes a folder, or an .npy, .npz, .csv or .parquet file, not {path}. "
        "For single images, use whitelight predict."
    )


class OtherData(sources.Source):
    """One split of `source` as the test split: its own test split, else val, else train."""

    def __init__(self, source: sources.Source, run: FinishedRun) -> None:
        self.source, self.run = source, run

    def read(self, cache: Cache) -> sources.Data:
        data = self.source.load(cache)
        self.origin = next(name for name in ("test", "val", "train") if name in data.splits)
        found = data.splits[self.origin]
        self._check_images(data, list(found.images.shape[1:]))
        split = sources.Split(found.images, self._relabelled(found, data.classes), found.on_disk)
        # Every source has a train split. Nothing is fitted on this one.
        return sources.Data({"train": split, "test": split}, self.run.classes, data.preprocessed)

    def _check_images(self, data: sources.Data, shape: list[int]) -> None:
        run = self.run
        if shape != run.image_shape:
            raise ValueError(
                f"The run takes images (C, H, W) of {tuple(run.image_shape)}, but these are "
                f"{tuple(shape)}. Resize them, or give a folder of image files."
            )
        if data.preprocessed != run.data_state["preprocessed"]:
            raise ValueError(
                "Only one of the run's data and this data is whitened already. Test a run on "
                "exported data if it was trained on exported data, and on pixels otherwise."
            )
        depths = {"8-bit" if t == "uint8" else "deeper" for t in (run.pixel_type, data.pixel_type)}
        if run.settings.data.get("pixel_range") and len(depths) > 1:
            raise ValueError(
                f"The run's pixel_range is for {run.pixel_type} images, but these are "
                f"{data.pixel_type}. Convert them, or use whitelight predict."
            )

    def _relabelled(self, split: sources.Split, names: list[str]) -> torch.Tensor:
        """By name. Where the run's classes are not numbers, a number is a place among them."""
        classes, labels = self.run.classes, split.labels
        numbers = {name: number for number, name in enumerate(classes)}
        if not any(name.lstrip("-").isdecimal() for name in classes):
            numbers |= {str(number): number for number in range(len(classes))}
        soft = labels.ndim == 2
        used = (
            labels.any(0).nonzero()[:, 0] if soft else labels[labels != sources.NO_LABEL].unique()
        )
        if unknown := [names[label] for label in used if names[label] not in numbers]:
            raise ValueError(f"The run has no class {unknown[0]!r}. Its classes are {classes}.")
        places = torch.tensor([numbers[names[label]] for label in used], dtype=torch.int64)
        if soft:
            return torch.zeros(len(labels), len(classes)).index_add(1, places, labels[:, used])
        table = torch.full([len(names) + 1], sources.NO_LABEL)  # −1 looks up the last entry
        table[used] = places
        return table[labels]
