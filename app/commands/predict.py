"""Classify image files with a finished run."""

import csv
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from whitelight.datamodules import sources
from whitelight.datamodules.ops import MEMORY_FORMATS, in_format

from ..runs.finished import FinishedRun

BATCH_SIZE = 64


def classify(run: FinishedRun, paths: Sequence[Path]) -> Iterator[tuple[str, float]]:
    """Each file's class and its probability. Files are brought to size as `Folder` does it."""
    layout = MEMORY_FORMATS[run.settings.memory_format]
    preprocessor, network = run.preprocessor().eval(), run.network()
    network.to(memory_format=layout)
    for start in range(0, len(paths), BATCH_SIZE):
        files = paths[start : start + BATCH_SIZE]
        images = sources.read_images(files, run.image_shape, run.pixel_range, run.pixel_type)
        with torch.inference_mode():
            batch = in_format(preprocessor(images), layout)
            best = network(batch).softmax(1).max(1)
        for label, probability in zip(best.indices.tolist(), best.values.tolist(), strict=True):
            yield run.classes[label], probability


def _files(path: Path) -> list[Path]:
    files = list(map(Path, sources.list_images(path))) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path} holds no images.")
    return files


def main(run: Path, images: list[Path], trust: bool) -> None:
    """
    Args:
        images: image files, or folders of them
    """
    paths = [file for path in images for file in _files(path)]
    answers = classify(FinishedRun(run, trust=trust), paths)
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")  # quotes a name with a tab
    for path, (name, probability) in zip(paths, answers, strict=True):
        table.writerow([path, name, f"{probability:.3f}"])
