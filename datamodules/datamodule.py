"""The DataModule."""

from copy import deepcopy
from pathlib import Path
from textwrap import indent
from typing import Any

import torch
import torch.distributed as dist
from lightning.pytorch import LightningDataModule

from .arguments import check_choice, check_integer, resolve_device
from .batching import Batches, Loader, Position, Ticket
from .cache import Cache
from .fingerprints import digest
from .recipe import Recipe
from .saved_state import STATE_VERSION, check_resumable, check_same_steps, check_version, describe
from .serving import chain_start, compile_route, in_format, place_splits
from .sources import Source
from .splitting import check_val_size
from .steps.base import Statistics
from .store import Batch, Store
from .transforms import Pipeline
from .transforms.chain import Chain
from .transforms.draws import Draws
from .transforms.pipeline import finish, log_fallbacks

SPLITS = ("train", "val", "test")
MEMORY_FORMATS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}


class ImageDataModule(LightningDataModule):
    """Keeps images on the training device, and augments and whitens whole batches there.

    Args:
        source: Where the images come from; see `sources`.
        augment: Steps for training batches. Each list may be a `Compose`.
        preprocess: Steps for all batches. `setup` fits those that need it on the training split.
        eval_transform: Steps in place of `augment` for validation and test batches.
        augment_first: If false, `preprocess` comes first, as in most papers.
        batch_size: Images in a batch, on each rank.
        drop_last: Leave out an epoch's short last batch.
        val_size: A fraction or a count of the training images to validate on, unless the source
            has a val split. It is stratified, and the same for every seed.
        seed: Decides the order and the augmentation.
        memory_format: "contiguous" or "channels_last", or torch's constant.
        cache_dir: For fits and decoded folders. By default `WHITELIGHT_CACHE`, or the user's cache.
        stream: Keep the images on the host or on disk. By default, only if they must.
    """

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
        self.source, self.cache, self.stream = source, Cache(cache_dir), stream
        self.recipe = Recipe.of(augment, preprocess, eval_transform, augment_first)
        self.batch_size = check_integer("batch_size", batch_size, 1)
        self.seed = check_integer("seed", seed, 0)
        self.drop_last, self.val_size = drop_last, val_size
        self.memory_format: Any = MEMORY_FORMATS.get(memory_format, memory_format)  # type: ignore[arg-type]
        self.position = Position()
        self._statistics: list[Statistics] | None = None
        self._data_key = ""
        self._stores: dict[str, Store] = {}
        self._routes: dict[tuple[str, bool], tuple[Store, Chain]] = {}

    @property
    def classes(self) -> list[str]:
        return self.source.load(self.cache).classes

    @property
    def shape(self) -> tuple[int, ...]:
        """(C, H, W) of the validation and test batches."""
        return self._route("train", augmented=False)[1].shape

    @property
    def sizes(self) -> dict[str, int]:
        """The number of images in each split that there is."""
        self._prepare()
        return {split: len(self._stores[split]) for split in SPLITS if split in self._stores}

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
        self._prepare(device)
        if split != "train" or not augment:
            return Batches(lambda: self._loader(split, shard=shard), self._serve)

        def next_epoch() -> Loader:
            position = Position(self.position.epoch, self.position.batch)
            self.position.epoch, self.position.batch = position.epoch + 1, 0
            return self._loader(split, position, shard=shard)

        return Batches(next_epoch, self._serve)

    def preprocessor(self) -> Pipeline:
        """What validation images pass, as a module from 8-bit images to the network's input."""
        self._prepare()
        self._restore_steps()
        return Pipeline(*deepcopy(self.recipe.lists(augmented=False)), seed=self.seed)

    def prepare_data(self) -> None:
        self.source.load(self.cache)

    def setup(self, stage: str | None = None) -> None:
        """Put the images on the device, and fit or load the statistics."""
        self._prepare(self.trainer.strategy.root_device if self.trainer else None, together=True)
        if stage == "fit":
            self.position.finish_epoch()  # a checkpoint's position is loaded after this

    def train_dataloader(self) -> Loader:
        return self._loader("train", self.position)

    def val_dataloader(self) -> Loader | list[Loader]:
        return self._loader("val") if "val" in self.sizes else []

    def test_dataloader(self) -> Loader:
        return self._loader("test")

    def predict_dataloader(self) -> Loader:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        if isinstance(batch, Ticket):
            if batch.loader.position is self.position:
                self._count(batch)
            batch = self._serve(batch)
        elif isinstance(batch, tuple | list) and not all(map(torch.is_floating_point, batch)):
            raise ValueError(  # anything else is the model's example input
                "The hook serves only this DataModule's own loaders. "
                "Whiten other batches with data.preprocessor()."
            )
        return self.trainer.precision_plugin.convert_input(batch) if self.trainer else batch

    def _count(self, ticket: Ticket) -> None:
        self.position.epoch, self.position.batch = ticket.epoch, ticket.number + 1
        # The Trainer's epoch is shorter than ours under limit_train_batches.
        limit = self.trainer.num_training_batches if self.trainer else len(ticket.loader)
        if self.position.batch >= min(limit, len(ticket.loader)):
            self.position.finish_epoch()

    @torch.no_grad()
    def _serve(self, ticket: Ticket) -> Batch:
        loader = ticket.loader
        images, labels = ticket.read()
        augmented = loader.position is not None
        key = [self.seed, SPLITS.index(loader.split), loader.rank, ticket.epoch, ticket.number, 1]
        draws = Draws(key, labels, ticket.rows, ticket.epoch)
        images = self._route(loader.split, augmented=augmented)[1](images, draws)
        assert draws.labels is not None
        return in_format(images, self.memory_format), draws.labels

    def _loader(
        self, split: str, position: Position | None = None, *, shard: bool = True
    ) -> Loader:
        store, _ = self._route(split, augmented=position is not None)
        sharded = shard and dist.is_available() and dist.is_initialized()
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if sharded else (0, 1)
        drop_last = self.drop_last and position is not None
        return Loader(split, store, self.batch_size, rank, ranks, self.seed, position, drop_last)

    def _route(self, split: str, *, augmented: bool) -> tuple[Store, Chain]:
        if (split, augmented) not in self._routes:
            if split not in self.sizes:
                raise ValueError(f"There is no {split!r} split, only {', '.join(self.sizes)}.")
            self._restore_steps()
            store, start = self._stores[split], self._start(split)
            self._routes[split, augmented] = compile_route(
                self.recipe, store, start, augmented=augmented
            )
        return self._routes[split, augmented]

    def _start(self, split: str) -> Chain:
        return chain_start(self._stores[split], preprocessed=self.source.load().preprocessed)

    def _restore_steps(self) -> None:
        """Another DataModule may have refitted the same step objects."""
        for step, statistics in zip(self.recipe.fitted_steps, self._statistics or (), strict=True):
            if any(
                getattr(step, name).data_ptr() != kept.data_ptr()
                for name, kept in statistics.items()
            ):
                step.load_state_dict(statistics)

    @torch.inference_mode(False)
    @torch.no_grad()
    def _prepare(self, device: torch.device | str | None = None, *, together: bool = False) -> None:
        """Do whatever is still to do of loading, placing and fitting."""
        current = self._stores["train"].device if self._stores else None
        device = resolve_device(device) if device is not None else current or torch.device("cpu")
        if device != current:
            data = self.source.load(self.cache)
            self._stores, self._routes = place_splits(data, self.val_size, device, self.stream), {}
            train = data.splits["train"]
            self._data_key = self._data_key or digest(
                train.images, train.labels, self._stores["train"].rows
            )
        if self._statistics is None:
            strategy = self.trainer.strategy if self.trainer and together else None
            if strategy is None or strategy.is_global_zero:
                self.recipe.fit(
                    self._stores["train"], self._start("train"), self.cache, self._data_key
                )
            statistics = [dict(step.state_dict()) for step in self.recipe.fitted_steps]
            self._statistics = strategy.broadcast(statistics) if strategy else statistics
            self._restore_steps()
            log_fallbacks(*self._chains().values())

    def _chains(self) -> dict[str, Chain]:
        """Compiles both routes whole, so that a step that can't work fails now."""
        return {
            name: finish(self._start("train"), *self.recipe.lists(augmented=augmented))
            for name, augmented in {"training": True, "evaluation": False}.items()
        }

    def __str__(self) -> str:
        """Each step's backend, and what was fused."""
        self._prepare()
        self._restore_steps()
        return "\n".join(
            f"{name}:\n{indent(str(chain), '  ')}" for name, chain in self._chains().items()
        )

    def state_dict(self) -> dict[str, Any]:
        self._prepare()
        return {
            "version": STATE_VERSION,
            "statistics": self._statistics,
            "position": [self.position.epoch, self.position.batch],
            "classes": self.classes,
            "source_shape": list(self._stores["train"].images.shape[1:]),
            "preprocessed": self.source.load().preprocessed,
            "setting": self._setting(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a checkpoint's statistics, in place of any that were fitted or cached."""
        check_version(state_dict)
        check_same_steps(state_dict["setting"], self.recipe)
        if self.trainer and self.trainer.state.fn == "fit":
            check_resumable(state_dict["setting"], self._setting())
        self._statistics, self._routes = state_dict["statistics"], {}
        self._restore_steps()
        self.position.epoch, self.position.batch = state_dict["position"]

    def _setting(self) -> dict[str, Any]:
        """All that decides the training batches, for refusing a resume with anything else."""
        return {
            "val_size": float(self.val_size),
            "training data": f"{self.sizes['train']:,} images with hash {self._data_key[:12]}",
            **describe(self.recipe),
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "seed": self.seed,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_stores": {}, "_routes": {}}  # rebuilt on first use
