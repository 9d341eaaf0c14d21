"""From a source to whitened batches, for any loop. The DataModule adds Lightning's hooks."""

from collections.abc import Iterator
from functools import partial
from textwrap import indent
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ..ops.arguments import resolve_device
from ..ops.devices import MEMORY_FORMATS
from ..sources import SPLITS
from ..storage.cache import Cache
from ..storage.fingerprints import digest, identity
from ..transforms import Pipeline, Views
from ..transforms.inverse import to_pixels
from ..transforms.kernels.registry import flatten
from ..transforms.snapshots import snapshot
from ..whitening import FittedStep
from .epochs import Batches, Loader, Progress, Served
from .maker import BatchMaker
from .passes import make_batches
from .routes import BatchPlan
from .sampling import Sampler, sampling_chances
from .settings import DataSettings
from .splits import choose_data
from .transform_lists import TransformLists


class BatchServer(DataSettings):
    """Keeps images on the training device, and augments and whitens whole batches there."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._device = torch.device("cpu")
        self._last_maker: BatchMaker | None = None
        self._made_for: dict[str, object] = {}
        self._augment_snapshot: object = None
        self._next_loop = 0, 0  # the epoch and the batch at which a plain loop would start
        self._open_loop: tuple[int, int] | None = None  # the next batch of one that is under way

    @property
    def cache(self) -> Cache:
        return Cache(self.cache_dir)

    @property
    def classes(self) -> list[str]:
        return self._maker().data.classes

    @property
    def sizes(self) -> dict[str, int]:
        """The number of images in each split that there is."""
        return {name: len(split) for name, split in self._maker().data.splits.items()}

    @property
    def shape(self) -> tuple[int, ...]:
        """(C, H, W) of the validation and test batches."""
        return self._fitted().compiled(augmented=False)[0].gives.shape

    @property
    def transforms(self) -> TransformLists:
        """The lists, with this DataModule's own fitted steps."""
        return self._fitted().lists

    @property
    def fingerprint(self) -> str:
        """A hash of the source's images, labels and classes."""
        data = self.source.load(self.cache)
        tensors = [t for split in data.splits.values() for t in (split.images, split.labels)]
        names = identity([list(data.splits), data.classes]).encode("utf-8", "backslashreplace")
        return digest(*tensors, torch.tensor(list(names), dtype=torch.uint8))

    def rows(self, split: str) -> tuple[str, Tensor]:
        """The source's split that `split` comes from, and its rows there, in evaluation order."""
        chosen = self._maker().data.splits[self._existing(split)]
        return chosen.name, torch.tensor(chosen.rows)

    def setup(self) -> None:
        """Fit or load the statistics."""
        self._fitted()

    def batches(
        self,
        split: str,
        device: torch.device | str | None = None,
        *,
        augment: bool = True,
        shard: bool = True,
    ) -> Batches:
        """A split's (images, labels) for any loop. Each loop over "train" is the next epoch.

        Args:
            split: "train", "val" or "test".
            device: Where the batches are made. By default the last one used, at first the CPU.
            augment: If false, training images come as validation images do, in order.
            shard: Under torch.distributed, give each rank its own share.
        """
        self._device = device = self._device if device is None else resolve_device(device)
        training = split == "train" and augment
        sampler = partial(self._sampler, split, training=training, shard=shard)
        sampler(), self._fitted()  # so that an error comes now, and not in the loop

        def next_epoch() -> Iterator[Served]:
            if training:
                return self._next_training_epoch(sampler(), device)
            return self._read(split, sampler(), Progress(device=device))

        return Batches(lambda: len(sampler()), next_epoch)

    def preprocessor(self) -> Pipeline:
        """What validation images pass, as a module from 8-bit images to the network's input."""
        maker = self._fitted()
        return maker.lists.preprocessor(maker.kind_of(maker.data.fit_on), self.seed)

    def inverse(self, images: Tensor) -> Tensor:
        """From batches back to pixels in 0–1. What augmentation did stays in the images."""
        maker = self._fitted()
        if maker.data.preprocessed:
            raise ValueError(
                "The source's images are whitened already, so only the DataModule that whitened "
                "them knows the way back."
            )
        steady = maker.lists.for_evaluation(maker.kind_of(maker.data.fit_on))
        return to_pixels(images, *maker.lists.of_each_view(steady, augmented=False)[0])

    def _maker(self) -> BatchMaker:
        """For the settings as they are now. A change that would outdate a fit is refused."""
        self._check_settings()
        fixed, augment, maker = self._fixed_settings(), snapshot(self.augment), self._last_maker
        self._made_for = self._made_for or fixed
        changed = [name for name, value in fixed.items() if value != self._made_for[name]]
        if maker and changed and maker.statistics is not None:
            raise ValueError(
                f"`{changed[0]}` was changed after the DataModule was set up, so the change would "
                "not take effect. Build a new DataModule; it finds the same fits in the cache."
            )
        if not maker or changed:
            maker = self._new_maker()
        elif augment != self._augment_snapshot:
            maker.change_augment(self.augment)
        self._last_maker, self._made_for, self._augment_snapshot = maker, fixed, augment
        maker.workers = self.num_workers
        maker.move_to(self._device)
        return maker

    def _new_maker(self) -> BatchMaker:
        given = self.augment, self.preprocess, self.eval_transform, self.augment_first
        lists = TransformLists.of(*given)
        data = choose_data(self.source.load(self.cache), self.val_size, self.fold, self.subset)
        return BatchMaker(data, lists, self.cache, self.stream, self.num_workers, self._device)

    def _fitted(self) -> BatchMaker:
        if (maker := self._maker()).statistics is None:
            maker.fit()
            self._after_fit(maker)
        return maker

    def _after_fit(self, maker: BatchMaker) -> None:
        """Lend the statistics to the user's own step objects, so that those can be called too."""
        given = [step for step in flatten(self.preprocess) if isinstance(step, FittedStep)]
        for step, fitted in zip(given, maker.lists.fitted_steps, strict=True):
            step.borrow(fitted)

    def _existing(self, split: str) -> str:
        if split not in (sizes := self.sizes):
            raise ValueError(f"There is no {split!r} split, only {', '.join(sizes)}.")
        return split

    def _sampler(self, split: str, *, training: bool, shard: bool = True) -> Sampler:
        sharded = shard and dist.is_available() and dist.is_initialized()
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if sharded else (0, 1)
        total = self.sizes[self._existing(split)]
        return Sampler(total, self.batch_size, rank, ranks, training, training and self.drop_last)

    def _loader(self, split: str, *, training: bool = False) -> Loader:
        sampler = self._sampler(split, training=training)
        return Loader(len(sampler), partial(self._read, split, sampler), training=training)

    def _next_training_epoch(self, sampler: Sampler, device: torch.device) -> Iterator[Served]:
        epoch, first = self._next_loop
        self._next_loop = epoch + 1, 0
        batches = self._read("train", sampler, Progress(epoch, first, device=device))
        try:
            for served, batch in enumerate(batches, first + 1):
                self._open_loop = (epoch, served) if served < len(sampler) else None
                yield batch
        finally:  # a loop that is left early has used its epoch up
            if self._open_loop and self._open_loop[0] == epoch:
                self._open_loop = None

    def _read(self, split: str, sampler: Sampler, progress: Progress) -> Iterator[Served]:
        """The rest of an epoch."""
        self._device = progress.device or self._device
        route = self._fitted().route(split, augmented=sampler.training)
        shuffle = sampler.training and progress.shuffle
        chances = sampling_chances(self.sampling, route.split) if shuffle else None
        length, positions = max(len(sampler), progress.length), []
        for cycle in range(-(-length // len(sampler))):
            order = [self.seed, progress.epoch, cycle] if shuffle else None
            positions += sampler.batches(order, chances)
        key = [self.seed, SPLITS.index(split), sampler.rank, progress.epoch]
        plans = [  # the 1 keeps these draws apart from the fit's, whose keys are padded with zeros
            BatchPlan(own, [*key, number, 1], progress.epoch)
            for number, own in enumerate(positions[:length])
        ]
        layout: Any = MEMORY_FORMATS.get(str(self.memory_format), self.memory_format)
        several = isinstance(self.augment if sampler.training else self.eval_transform, Views)
        for batch in make_batches(
            route, plans, first=progress.batch, memory_format=layout, workers=self.num_workers
        ):
            pair = batch.views if several else batch.views[0], batch.labels
            yield (*pair, batch.rows) if self.return_index else pair

    def __str__(self) -> str:
        """Each step's backend, and what was fused."""
        maker, parts = self._fitted(), []
        for name, augmented in (("training", True), ("evaluation", False)):
            views = maker.compiled(augmented=augmented)
            for number, view in enumerate(views, 1):
                title = f"{name}, view {number}" if len(views) > 1 else name
                parts.append(f"{title}:\n{indent(str(view), '  ')}")
        return "\n".join(parts)
