"""Test data, float64 references, and ways to run the application."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from whitelight import train as entry_point
from whitelight.datamodules import sources

ROOT = Path(__file__).parent.parent
TINY = ["data=digits", "model.widths=[8,16]", "model.stem=8", "trainer.max_epochs=2"]


def pictures(count, shape=(3, 8, 8), seed=0):
    """uint8 images whose neighbouring pixels correlate as those of photographs do."""
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    smooth = gaussian_filter(noise, (0, 0.7, 1.2, 1.2))
    slope = np.linspace(-20, 20, shape[2])  # so that mirroring matters
    return torch.from_numpy(
        (120 + slope + 45 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)
    )


def toy_source(count=200, shape=(3, 8, 8), seed=0):
    images, labels = pictures(count + 50, shape, seed), torch.arange(count + 50) % 4
    return sources.Arrays(
        (images[:count], labels[:count]), (images[count:], labels[count:]), layout="NCHW"
    )


def unit(images):
    return images.cpu().numpy().astype(np.float64) / 255


def reference_zca(fitted, applied, eps, *, relative=True, unbiased=False, mirror=False, mean=None):
    if mirror:
        fitted = np.concatenate([fitted, fitted[..., ::-1]])
    mean = fitted.mean(0) if mean is None else mean
    rows = (fitted - mean).reshape(len(fitted), -1)
    values, vectors = np.linalg.eigh(rows.T @ rows / (len(rows) - unbiased))
    gains = (values.clip(0) + eps * (values.mean() if relative else 1)) ** -0.5
    whitened = (applied - mean).reshape(len(applied), -1) @ (vectors * gains) @ vectors.T
    return whitened.reshape(applied.shape)


def reference_standardize(fitted, applied):
    return (applied - fitted.mean((0, 2, 3), keepdims=True)) / fitted.std((0, 2, 3), keepdims=True)


def error(found, expected):
    found, expected = (torch.as_tensor(x).detach().cpu().double() for x in (found, expected))
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


def collect(batches):
    images, labels = zip(*batches, strict=True)
    return torch.cat(images), torch.cat(labels)


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def train(folder, *overrides, sweep=False):
    """Run `train.py` in this process."""
    where = [f"hydra.sweep.dir={folder}", "-m"] if sweep else [f"hydra.run.dir={folder}"]
    if not any(word.startswith(("draw_result=", "resume=")) for word in overrides):
        where.append("draw_result=false")  # which takes as long as a tiny run
    with mock.patch.object(sys, "argv", ["train.py", *where, *overrides]):
        entry_point.main()
    return None if sweep else read_metrics(folder)


def train_command(folder, *overrides):
    return [sys.executable, str(ROOT / "train.py"), f"hydra.run.dir={folder}", *overrides]


def run(command, *, check=True, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def python(code, *arguments, **options):
    return run([sys.executable, "-c", code, *map(str, arguments)], **options)


def weights(folder):
    return torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["state_dict"]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def numbered(count=103, classes=3):
    """Each image shows its own number."""
    images = torch.arange(count, dtype=torch.uint8).view(-1, 1, 1).expand(-1, 2, 2)
    labels = torch.arange(count) % classes
    return sources.Arrays((images, labels), (images[:11], labels[:11]))


def numbers_of(images):
    return (images.cpu()[:, 0, 0, 0] * 255).round().int().tolist()


def numbers(batches):
    return [number for batch in batches for number in numbers_of(batch[0])]
