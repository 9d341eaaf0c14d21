"""Training: against Lightning with kornia and a bare loop, by memory format, and the record."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from importlib import import_module
from pathlib import Path

import kornia.augmentation as K
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.utils.data import DataLoader, TensorDataset

from whitelight.app.build.classifier import build_classifier
from whitelight.app.build.data import build_data
from whitelight.app.build.devices import pick_precision
from whitelight.app.build.trainer import build_trainer, quiet_libraries
from whitelight.app.config.composing import compose
from whitelight.app.config.settings import Settings
from whitelight.datamodules import ImageDataModule, sources
from whitelight.models import Muon, networks

from .harness import Row, once, peak_megabytes, with_peak


class StepClock(Callback):
    """The median time from one step's end to the next, which includes making the batch."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: object) -> None:
        once(lambda: None)  # waits for the device
        self.ends.append(time.perf_counter())

    @property
    def seconds(self) -> float:
        return statistics.median(b - a for a, b in zip(self.ends[2:], self.ends[3:], strict=False))


class WithKornia(LightningModule):
    def __init__(self, layout: torch.memory_format) -> None:
        super().__init__()
        self.layout, self.network = layout, networks.cnn((3, 32, 32), 10).to(memory_format=layout)
        crop = K.RandomCrop((32, 32), 2, padding_mode="reflect", cropping_mode="resample")
        self.augment = torch.nn.Sequential(K.RandomHorizontalFlip(), crop, K.Normalize(0.5, 0.25))
        self.register_buffer("matrix", torch.randn(3072, 3072) / 55)

    def on_after_batch_transfer(self, batch: list, dataloader_idx: int) -> tuple:
        images = (self.augment(batch[0] / 255).flatten(1) @ self.matrix).view(batch[0].shape)
        return images.contiguous(memory_format=self.layout), batch[1]

    def training_step(self, batch: tuple) -> torch.Tensor:
        return F.cross_entropy(self.network(batch[0]), batch[1], label_smoothing=0.2)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return Muon((name, p) for name, p in self.network.named_parameters() if p.requires_grad)


def _settings(device: torch.device, steps: int, *overrides: str) -> Settings:
    """The defaults, at full image size throughout."""
    quiet = ["trainer.limit_val_batches=0", "trainer.enable_progress_bar=false", "resize=[]"]
    return compose(
        [f"trainer.accelerator={device.type}", f"trainer.max_steps={steps}", *quiet, *overrides]
    )


def _our_step(settings: Settings, source: sources.Source) -> float:
    trainer = build_trainer(settings, None, [clock := StepClock()])
    trainer.fit(
        build_classifier(settings), datamodule=build_data(ImageDataModule, settings, source)
    )
    return clock.seconds


def _kornia_step(
    settings: Settings, source: sources.Source, precision: str, layout: torch.memory_format
) -> float:
    train, clock = source.load().splits["train"], StepClock()
    options = {key: settings.trainer[key] for key in ("accelerator", "devices", "max_steps")}
    off = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(precision=precision, callbacks=[clock], **options, **off)
    trainer.fit(
        WithKornia(layout), DataLoader(TensorDataset(train.images, train.labels), 256, True)
    )
    return clock.seconds


def _bare_step(settings: Settings, source: sources.Source, device: torch.device) -> float:
    """A loop over one ready batch, plus the time that our batches take by themselves."""
    data = build_data(ImageDataModule, settings, source)
    classifier, clock = build_classifier(settings), StepClock()
    data.memory_format = torch.channels_last
    batches = data.batches("train", device)
    images, labels = next(batches)
    classifier.build(data.shape, 10)
    network = classifier.network.to(device, memory_format=torch.channels_last)
    optimizer = classifier.configure_optimizers()
    half = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(pick_precision(settings))
    for _ in range(settings.trainer["max_steps"]):
        with torch.autocast(device.type, half, enabled=half is not None):
            loss = F.cross_entropy(network(images), labels, label_smoothing=0.2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        clock.on_train_batch_end()
    return clock.seconds + statistics.median(once(lambda: next(batches)) for _ in range(9))


def epochs(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """One training step of `cnn` with ZCA, batch 256."""
    quiet_libraries()
    settings = _settings(device, 10 if device.type == "cpu" else 150)
    works = [
        partial(_our_step, settings, source),
        partial(_bare_step, settings, source, device),
        partial(_kornia_step, settings, source, "32-true", torch.contiguous_format),
        partial(_kornia_step, settings, source, pick_precision(settings), torch.channels_last),
    ]
    turns = [[work() for work in works] for _ in range(3)]
    ours, bare, default, equal = map(statistics.median, zip(*turns, strict=True))
    memory = peak_megabytes(works[0], device)
    overhead = 1.05 if device.type == "cpu" else 1.1
    yield Row("step", ours, "Lightning and kornia, their defaults", default, 2, memory)
    yield Row("step", ours, "Lightning and kornia, our precision and format", equal, None, memory)
    yield Row("step", ours, "a bare loop, plus our batches", bare, 1 / overhead, memory)


def formats(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """A training step of batch 64 in the format that `auto` picks, against the other format."""
    quiet_libraries()
    mobile = "torchvision model.name=mobilenet_v3_small"
    for model in ("cnn", "speednet", "resnet18", "wide_resnet", "linear", mobile):
        overrides = [*f"model={model}".split(), "batch_size=64"]
        steps = 10 if device.type == "cpu" and model != "linear" else 100
        auto = _settings(device, steps, "memory_format=auto", *overrides)
        seconds, memory = with_peak(partial(_our_step, auto, source), device)
        other = "contiguous" if auto.memory_format == "channels_last" else "channels_last"
        peer = _our_step(_settings(device, steps, f"memory_format={other}", *overrides), source)
        name = f"{model.split('=')[-1]}: {auto.memory_format}"
        yield Row(name, seconds, other, peer, 1 / 1.05, memory)


def _our_record(source: sources.Source, device: torch.device, cache: str) -> tuple[float, float]:
    settings = compose(["experiment=cifar10_94", f"cache_dir={cache}"])
    data = build_data(ImageDataModule, settings, source)
    for split in ("train", "test"):  # puts the images on the device
        next(data.batches(split, device, augment=False))
    classifier, trainer = build_classifier(settings), build_trainer(settings)
    trainer.limit_val_batches = 0

    def train_and_test() -> None:
        trainer.fit(classifier, datamodule=data)
        trainer.test(classifier, datamodule=data, verbose=False)

    return once(train_and_test), classifier.scores["test_accuracy_tta"]


def _airbench_record(data: sources.Data) -> tuple[float, float]:
    airbench, accuracies = import_module("airbench"), []
    Path("cifar10").mkdir()
    for name, split in data.splits.items():  # where airbench looks before it downloads
        images = split.images.permute(0, 2, 3, 1).contiguous()
        stored = {"images": images, "labels": split.labels, "classes": data.classes}
        torch.save(stored, f"cifar10/{name}.pt")
    recipe = airbench.lib_airbench94.hyp
    options = {"batch_size": recipe["opt"]["batch_size"], "aug": recipe["aug"]}
    train = airbench.CifarLoader("cifar10", altflip=True, **options)
    load_test = partial(airbench.CifarLoader, "cifar10", train=False, batch_size=2000)
    test = load_test()

    def train_and_test() -> None:
        network = airbench.train94(train, verbose=False)  # which then evaluates nothing
        accuracies.append(airbench.evaluate(network, test, recipe["net"]["tta_level"]))

    return once(train_and_test) - once(load_test), accuracies[0]  # train94 loads a copy itself


def record(source: sources.Source, device: torch.device) -> Iterator[Row]:
    """CIFAR-10 to 94%, after a warm-up run, with the images on the device and no file written.

    Both sides build the network, fit its whitening layer, train, and test on six views.
    """
    if device.type != "cuda":
        return
    quiet_libraries()
    for _ in ("warm-up", "timed"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            peer, peer_accuracy = _airbench_record(source.load())
            ours, accuracy = _our_record(source, device, scratch)
    name = f"airbench.train94, {peer_accuracy:.2%}"
    yield Row(f"`cifar10_94`, {accuracy:.2%}", ours, name, peer, 2)
