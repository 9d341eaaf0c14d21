"""Every setting of a run, with its type, its default and its meaning.

Hydra checks the names and the types against these classes, and `__post_init__` checks the ranges.
A group (`data`, `model`, …) holds the arguments of the class that its `_target_` names, which
checks them itself. A new setting's default must do what runs did before the setting existed,
because stored runs lack it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from hydra.errors import HydraException

Group = dict[str, Any]

# The groups that hold their members by name, so that an override can reach each of them.
NAMED_LISTS = ("augment", "mix", "preprocess", "eval_transform", "callbacks")
CHOICES: dict[str, tuple[object, ...]] = {
    "memory_format": ("channels_last", "contiguous", "auto"),
    "tta": ("none", "flip", "shift", "flip_shift"),
    "compile": (
        *(True, False, "default", "reduce-overhead"),
        *("max-autotune", "max-autotune-no-cudagraphs"),
    ),
    "checkpoint": ("last", "best"),
}
TRAINER_LIMITS = ("max_epochs", "max_steps")  # -1 stands for none
TRAINER_COUNTS = ("accumulate_grad_batches", "check_val_every_n_epoch", "num_nodes")


@dataclass
class ScheduleSettings:
    """The factor on every learning rate, over the run."""

    decay: str = "linear"
    """Or cosine, step (a tenth from halfway), or constant."""
    warmup: float = 0.0
    """The share of the steps over which it rises."""
    floor: float = 0.0
    """Its last value."""


@dataclass
class SubsetSettings:
    """Train on a part of the training images. Those that are set go to `Select`."""

    per_class: int | None = None
    """This many images of each class."""
    count: int | None = None
    """This many in all."""
    indices: list[int] | None = None
    """These rows of the source's training split."""
    classes: list[Any] | None = None
    """Only these classes."""
    seed: int | None = None
    """Decides which images. The run's own seed doesn't."""
    fit_on: str | None = None
    """With `all`, the statistics come from all training images."""
    rest: str | None = None
    """With `unlabelled`, the other images stay, without their labels."""


@dataclass
class Settings:
    """All that decides a run."""

    seed: int = 0
    """Decides the initial weights, the order, the augmentation and dropout."""
    data_dir: str | None = "${oc.env:WHITELIGHT_DATA,data}"
    """Where data sets are, or get downloaded."""
    cache_dir: str | None = None
    """By default WHITELIGHT_CACHE, or the user's cache folder."""
    resume: str | None = None
    """A checkpoint, or a run's folder."""

    data: Group = field(default_factory=dict)
    """The source of the images."""
    val_size: int | float = 0.1
    """A count or a fraction of the training images to validate on, if the source has none."""
    fold: Any = None
    """Validate on this fold, counted from 0, in place of `val_size`. [2, 5] sets `folds` too."""
    folds: int = 5
    """How many folds there are."""
    subset: SubsetSettings = field(default_factory=SubsetSettings)
    sampling: Any = "shuffle"
    """Or balanced, or a weight for each training image."""
    batch_size: int | str = 256
    """On each rank. With `auto` it follows the number of training images."""
    drop_last: bool = False
    """Leave out an epoch's short last batch."""
    num_workers: int | None = None
    """Processes for steps that run image by image. By default, as many as torch has threads."""

    augment: Group = field(default_factory=dict)
    """Steps for the training batches."""
    mix: Group = field(default_factory=dict)
    """Steps that mix images and their labels. They follow those of `augment`."""
    preprocess: Group = field(default_factory=dict)
    """Steps for all batches."""
    eval_transform: Group = field(default_factory=dict)
    """Steps in place of `augment` for validation and test batches."""
    augment_first: bool = True
    """If false, `preprocess` comes first."""
    memory_format: str = "channels_last"
    """Or contiguous, or auto to time both."""

    model: Group = field(default_factory=dict)
    """Builds the network from the images' shape and the number of classes."""
    optimizer: Group = field(default_factory=dict)
    """Builds the optimizer from the parameters."""
    schedule: ScheduleSettings = field(default_factory=ScheduleSettings)
    label_smoothing: float = 0.2
    """For the training loss."""
    resize: list[float] = field(default_factory=list)
    """Progressive resizing: scales such as [0.75, 0.875, 1], each for an equal part of the run."""
    average_weights: float = 0.0
    """The decay of a moving average of the weights, such as 0.99."""
    tta: str = "none"
    """Test-time augmentation: flip, shift or flip_shift."""
    test_float32: bool = True
    """Test in full precision, so that an exported model gives the same accuracy."""
    compile: bool | str = False
    """True, or a mode of `torch.compile`."""

    trainer: Group = field(default_factory=dict)
    """Arguments of Lightning's Trainer."""
    logger: Group = field(default_factory=dict)
    """One of Lightning's loggers."""
    callbacks: Group = field(default_factory=dict)
    """Lightning callbacks, by name."""
    checkpoint: str = "last"
    """With `best`, the weights with the best validation accuracy are kept too, and are tested."""
    draw_result: bool = True
    """Draw the curves, confusions and mistakes of the finished run, in `result.png`."""
    checkpoint_steps: int = 500
    """How often to save within an epoch. Each epoch's end is saved too."""

    def __post_init__(self) -> None:
        if isinstance(self.fold, list) and len(self.fold) == 2:
            self.fold, self.folds = self.fold
        for key, choices in CHOICES.items():
            names = ", ".join(str(choice).lower() for choice in choices)
            _require(key, getattr(self, key) in choices, f"one of {names}", getattr(self, key))
        for key in ("label_smoothing", "average_weights"):
            _require(key, 0 <= getattr(self, key) < 1, "from 0 to below 1", getattr(self, key))
        sized = self.batch_size == "auto" or isinstance(self.batch_size, int)
        _require("batch_size", sized, "an integer, or auto", self.batch_size)
        scales = all(0 < scale <= 1 for scale in self.resize)
        _require("resize", scales, "a list of scales above 0 and up to 1", self.resize)
        _require("checkpoint_steps", self.checkpoint_steps > 0, "1 or more", self.checkpoint_steps)
        for key, value in self.optimizer.items():
            if key.endswith("lr"):
                positive = type(value) in (int, float) and 0 < value < math.inf
                _require(f"optimizer.{key}", positive, "a positive number", value)
        for key in self.trainer.keys() & {*TRAINER_LIMITS, *TRAINER_COUNTS}:
            value, words = self.trainer[key], {"max_epochs": (-1, "auto"), "max_steps": (-1,)}
            valid = value in (None, *words.get(key, ())) or (type(value) is int and value > 0)
            _require(f"trainer.{key}", valid, "an integer, 1 or more", value)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, as checkpoints and `config.yaml` store them."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Settings":
        """The reverse. Settings that an earlier release didn't have get their defaults."""
        schedule = ScheduleSettings(**values.get("schedule", {}))
        subset = SubsetSettings(**values.get("subset", {}))
        nested: dict[str, Any] = {"schedule": schedule, "subset": subset}
        return cls(**values | nested)


def _require(key: str, holds: bool, expected: str, value: object) -> None:
    if not holds:
        raise ValueError(f"{key} must be {expected}, got {value!r}.")


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    """Turn a failure to build something into one line that names its setting."""
    try:
        yield
    except Exception as error:
        cause = (error.__cause__ or error) if isinstance(error, HydraException) else error
        raise ValueError(f"{key}: {' '.join(str(cause).split())}") from error
