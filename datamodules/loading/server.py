"""From a source to whitened batches, for any loop. The DataModule adds Lightning's hooks."""

from copy import deepcopy
from pathlib import Path
from textwrap import indent
from typing import Any

import torch
import torch.distributed as dist

from ..ops.arguments import check_choice, check_integer, resolve_device
from ..ops.devices import MEMORY_FORMATS, in_format
from ..sources import Source
from ..sources.base import SPLITS
from ..storage.cache import Cache
from ..transforms import Pipeline
from ..transforms.draws import Draws
from .epochs import Batches, Loader, Position, Ticket
from .holdout import check_val_size
from .maker import BatchMaker
from .placement import Batch
from .transform_lists import TransformLists


class BatchServer:
    """Keeps images on the training device, and augments and whitens whole batches there."""

    def __init__(
        self,
        source: Source,
        *,
        augment: Any = (),
        preprocess: Any = (),
        eval_transform: Any = (),
        augment_first: bool = True,
        batch_size: int = 256,
        drop_last: bool = False,
        val_size: float = 0.1,
        seed: int = 0,
        memory_format: torch.memory_format | str = "contiguous",
        cache_dir: str | Path | None = None,
        stream: bool | None = None,
    ) -> None:
        """
        Args:
            source: Where the images come from; see `sources`.
            augment: Steps for training batches. Each list may be a `Compose`.
            preprocess: Steps for all batches. Those that need it are fitted on the training split.
            eval_transform: Steps in place of `augment` for validation and test batches.
            augment_first: If false, `preprocess` comes first, as in most papers.
            batch_size: Images in a batch, on each rank.
            drop_last: Leave out an epoch's short last batch.
            val_size: A fraction or a count of the training images to validate on, unless the
                source has a val split. It is stratified, and the same for every seed.
            seed: Decides the order and the augmentation.
            memory_format: "contiguous" or "channels_last", or torch's constant.
            cache_dir: For fits and decoded folders. By default `WHITELIGHT_CACHE`, or the user's
                cache.
            stream: Keep the images on the host or on disk. By default, only if they must.
        """
        super().__init__()
        if not isinstance(source, Source):
            raise ValueError(
                f"source must be one of `sources`, got {type(source).__name__}. "
                "sources.Datasets wraps a data set, and sources.Arrays wraps arrays."
            )
        for name, flag in {"augment_first": augment_first, "drop_last": drop_last}.items():
            check_choice(name, flag, (True, False))
        check_choice("memory_format", memory_format, (*MEMORY_FORMATS, *MEMORY_FORMATS.values()))
        check_val_size(val_size)
        self.source, self.cache = source, Cache(cache_dir)
        self.transforms = TransformLists.of(augment, preprocess, eval_transform, augment_first)
        self.batch_size = check_integer("batch_size", batch_size, 1)
        self.seed = check_integer("seed", seed, 0)
        self.drop_last, self.val_size = drop_last, val_size
        self.memory_format: Any = MEMORY_FORMATS.get(memory_format, memory_format)  # type: ignore[arg-type]
        self.position = Position()
        self._maker = BatchMaker(source, self.transforms, self.cache, val_size, stream)

    @property
    def classes(self) -> list[str]:
        return self._maker.data.classes

    @property
    def shape(self) -> tuple[int, ...]:
        """(C, H, W) of the validation and test batches."""
        return self._maker.route("train", augmented=False)[1].shape

    @property
    def sizes(self) -> dict[str, int]:
        """The number of images in each split that there is."""
        stores = self._maker.stores
        return {split: len(stores[split]) for split in SPLITS if split in stores}

    def setup(self) -> None:
        """Fit or load the statistics."""
        self._maker.fit()

    def batches(
        self,
        split: str,
        device: torch.device | str | None = None,
        *,
        augment: bool = True,
        shard: bool = True,
    ) -> Batches:
        """A split's (images, labels) for any loop. Each call for "train" is the next epoch.

        Args:
            split: "train", "val" or "test".
            device: Where the batches are made. By default the last one used, at first the CPU.
            augment: If false, training images come as validation images do, in order.
            shard: Under torch.distributed, give each rank its own share.
        """
        if device is not None:
            self._maker.move_to(resolve_device(device))
        if split != "train" or not augment:
            return Batches(lambda: self._loader(split, shard=shard), self._serve)

        def next_epoch() -> Loader:
            position = Position(self.position.epoch, self.position.batch)
            self.position.epoch, self.position.batch = position.epoch + 1, 0
            return self._loader(split, position, shard=shard)

        return Batches(next_epoch, self._serve)

    def preprocessor(self) -> Pipeline:
        """What validation images pass, as a module from 8-bit images to the network's input."""
        self._maker.fit()
        return Pipeline(*deepcopy(self.transforms.in_order(augmented=False)), seed=self.seed)

    @torch.no_grad()
    def _serve(self, ticket: Ticket) -> Batch:
        loader = ticket.loader
        images, labels = ticket.read()
        # The last number keeps these draws apart from the fit's, whose keys are shorter.
        key = [self.seed, SPLITS.index(loader.split), loader.rank, ticket.epoch, ticket.number, 1]
        draws = Draws(key, labels, ticket.rows, ticket.epoch)
        _, chain = self._maker.route(loader.split, augmented=loader.position is not None)
        images = chain(images, draws)
        assert draws.labels is not None
        return in_format(images, self.memory_format), draws.labels

    def _loader(
        self, split: str, position: Position | None = None, *, shard: bool = True
    ) -> Loader:
        store, _ = self._maker.route(split, augmented=position is not None)
        sharded = shard and dist.is_available() and dist.is_initialized()
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if sharded else (0, 1)
        drop_last = self.drop_last and position is not None
        return Loader(split, store, self.batch_size, rank, ranks, self.seed, position, drop_last)

    def __str__(self) -> str:
        """Each step's backend, and what was fused."""
        chains = self._maker.chains().items()
        return "\n".join(f"{name}:\n{indent(str(chain), '  ')}" for name, chain in chains)
