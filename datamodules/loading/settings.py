"""The DataModule's arguments. Each is an attribute too, and may be changed."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch

from ..ops.arguments import check_choice, check_integer
from ..ops.devices import MEMORY_FORMATS
from ..sources import Source
from ..storage.fingerprints import settings_of
from ..transforms.kernels.registry import flatten, is_from_library
from ..transforms.snapshots import snapshot
from ..whitening import FittedStep
from .selection import Select
from .splits import check_holdout

# These decide the statistics and where the images lie, so they are fixed once those are made.
FIXED_BY_SETUP = (
    *("source", "val_size", "fold", "subset", "preprocess", "eval_transform", "augment_first"),
    *("cache_dir", "stream"),
)


@dataclass(eq=False, repr=False)
class DataSettings:
    """
    Args:
        source: Where the images come from; see `sources`.
        augment: Steps for training batches, as a list or a `Compose`; or `Views` of such lists.
        preprocess: Steps for all batches. Those that need it are fitted on the training split.
        eval_transform: Steps in place of `augment` for validation and test batches.
        augment_first: If false, `preprocess` comes first, as in most papers.
        batch_size: Images in a batch, on each rank.
        drop_last: Leave out an epoch's short last batch.
        val_size: A fraction or a count of the training images to validate on, unless the source
            has a val split. It is stratified, and the same for every seed.
        fold: (number, folds): validate on this fold of the training images instead.
        subset: A `Select` of the training images.
        sampling: "shuffle" serves each training image once. "balanced", or a weight for each of
            the source's training images, draws as many with replacement.
        return_index: End each batch with its images' rows in the source's split.
        seed: Decides the order and the augmentation.
        memory_format: "contiguous" or "channels_last", or torch's constant.
        cache_dir: For fits and decoded folders. By default `WHITELIGHT_CACHE`, or the user's cache.
        stream: Keep the images on the host or on disk. By default, only if they must.
        num_workers: Processes for steps that run image by image. By default torch's thread count.
    """

    source: Source
    _: KW_ONLY
    augment: Any = ()
    preprocess: Any = ()
    eval_transform: Any = ()
    augment_first: bool = True
    batch_size: int = 256
    drop_last: bool = False
    val_size: float = 0.1
    fold: Sequence[int] | None = None
    subset: Select | None = None
    sampling: Any = "shuffle"
    return_index: bool = False
    seed: int = 0
    memory_format: torch.memory_format | str = "contiguous"
    cache_dir: str | Path | None = None
    stream: bool | None = None
    num_workers: int | None = None

    def __post_init__(self) -> None:
        super().__init__()  # Lightning's, in the DataModule
        for name in ("augment", "preprocess", "eval_transform"):
            if isinstance(steps := getattr(self, name), list):
                setattr(self, name, list(steps))  # the user may go on to build another from it
        self._check_settings()

    def _check_settings(self) -> None:
        if not isinstance(self.source, Source):
            raise ValueError(
                f"source must be one of `sources`, got {type(self.source).__name__}. "
                "sources.Datasets wraps a data set, and sources.Arrays wraps arrays."
            )
        if not isinstance(self.subset, Select | None):
            raise ValueError("subset must be a Select, such as Select(per_class=10).")
        for name in ("augment_first", "drop_last", "return_index"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("stream", self.stream, (None, True, False))
        formats = (*MEMORY_FORMATS, *MEMORY_FORMATS.values())
        check_choice("memory_format", self.memory_format, formats)
        if isinstance(self.sampling, str | None):
            check_choice("sampling", self.sampling, ("shuffle", "balanced"))
        check_holdout(self.val_size, self.fold)
        self.batch_size = check_integer("batch_size", self.batch_size, 1)
        self.seed = check_integer("seed", self.seed, 0)
        if self.num_workers is not None:
            check_integer("num_workers", self.num_workers, 0)

    def _fixed_settings(self) -> dict[str, object]:
        """Snapshots, which tell whether any has changed."""
        fixed = {name: getattr(self, name) for name in FIXED_BY_SETUP}
        fixed |= {"subset": repr(self.subset), "cache_dir": str(self.cache_dir)}
        # Not the statistics that a step has only borrowed, which any DataModule may replace.
        fixed["preprocess"] = [
            [type(step), is_from_library(step) and settings_of(step)]
            if isinstance(step, FittedStep) and not step.is_fitted_by_user
            else step
            for step in flatten(self.preprocess)
        ]
        return {k: v if k == "source" else snapshot(v) for k, v in fixed.items()}
