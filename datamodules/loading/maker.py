"""A source's splits on a device, with the statistics and compiled steps that their batches need."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from ..ops.devices import fits_on
from ..sources import Data, Source
from ..storage.cache import Cache
from ..storage.fingerprints import digest
from ..transforms.compiled import CompiledTransforms
from ..transforms.draws import Draws
from ..transforms.pipeline import finish, log_fallbacks, start_chain
from ..whitening.base import ShapeError, Statistics
from .holdout import stratified_split
from .placement import PlacedSplit
from .transform_lists import TransformLists


@dataclass
class BatchMaker:
    """Each part is made when it is first needed, and kept."""

    source: Source
    transforms: TransformLists
    cache: Cache
    val_size: float
    stream: bool | None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    statistics: list[Statistics] | None = None  # one for each fitted step
    _stores: dict[str, PlacedSplit] = field(default_factory=dict)
    _chains: dict[tuple[torch.dtype, bool], CompiledTransforms] = field(default_factory=dict)
    _routes: dict[tuple[str, bool], tuple[PlacedSplit, CompiledTransforms]] = field(
        default_factory=dict
    )

    @property
    def data(self) -> Data:
        return self.source.load(self.cache)

    def move_to(self, device: torch.device) -> None:
        if device != self.device:
            self.device, self._stores, self._chains, self._routes = device, {}, {}, {}

    @property
    @torch.inference_mode(False)
    def stores(self) -> dict[str, PlacedSplit]:
        """The splits, on the device if they fit. Val is held out unless the source has one."""
        if not self._stores:
            stores = {name: self._place(name) for name in self.data.splits}
            if self.val_size and "val" not in stores:
                train = stores["train"]
                kept, held_out = stratified_split(self.data.splits["train"].labels, self.val_size)
                stores |= {"train": replace(train, rows=kept), "val": replace(train, rows=held_out)}
            self._stores = stores
        return self._stores

    def _place(self, name: str) -> PlacedSplit:
        split, streamed = self.data.splits[name], self.stream
        if streamed is None:
            on_cpu = self.device.type == "cpu"
            streamed = split.on_disk if on_cpu else not fits_on(self.device, split.images.nbytes)
        home, rows = "cpu" if streamed else self.device, torch.arange(len(split.labels))
        return PlacedSplit(
            split.images.to(home), split.labels.to(home), rows, self.device, streamed
        )

    @cached_property
    def training_key(self) -> str:
        """A hash of the images and labels that are trained on."""
        train = self.data.splits["train"]
        return digest(train.images, train.labels, self.stores["train"].rows)

    @torch.inference_mode(False)
    @torch.no_grad()
    def fit(self) -> list[Statistics]:
        """Fit or load the statistics, unless there are some, and leave them in the steps."""
        if self.statistics is None:
            train, start = self.stores["train"], self._start("train")
            self.transforms.fit(train, start, self.cache, self.training_key)
            self.statistics = [dict(step.state_dict()) for step in self.transforms.fitted_steps]
            log_fallbacks(*self.chains().values())  # a step that can't work also fails now
        # Another DataModule may have refitted the same step objects since.
        for step, kept in zip(self.transforms.fitted_steps, self.statistics, strict=True):
            if any(getattr(step, name).data_ptr() != kept[name].data_ptr() for name in kept):
                step.load_state_dict(kept)
        return self.statistics

    def adopt(self, statistics: list[Statistics]) -> None:
        self.statistics, self._chains, self._routes = statistics, {}, {}
        self.fit()

    def chains(self) -> dict[str, CompiledTransforms]:
        self.fit()
        return {
            "training": self._chain("train", augmented=True),
            "evaluation": self._chain("train", augmented=False),
        }

    def route(self, split: str, *, augmented: bool) -> tuple[PlacedSplit, CompiledTransforms]:
        """The images to draw a split's batches from, and the steps still to run on them."""
        if (split, augmented) not in self._routes:
            if split not in self.stores:
                raise ValueError(f"There is no {split!r} split, only {', '.join(self.stores)}.")
            self.fit()
            self._routes[split, augmented] = self._compile_route(split, augmented=augmented)
        return self._routes[split, augmented]

    @torch.inference_mode(False)
    @torch.no_grad()
    def _compile_route(
        self, split: str, *, augmented: bool
    ) -> tuple[PlacedSplit, CompiledTransforms]:
        store, (first, second) = self.stores[split], self.transforms.in_order(augmented=augmented)
        # When whitening comes first, it runs once for the whole split, if the result fits.
        if augmented and not self.transforms.augment_first and not store.streamed:
            whiten = finish(self._start(split), first)
            fits = fits_on(self.device, len(store) * whiten.sample[0].nbytes)
            if first and whiten.whitened and fits and whiten.is_deterministic(store.images):
                store = store.mapped(lambda images: whiten(images, Draws([0])), whiten.shape)
                return store, finish(whiten.branch(), second)
        return store, self._chain(split, augmented=augmented)

    def _chain(self, split: str, *, augmented: bool) -> CompiledTransforms:
        key = self.stores[split].images.dtype, augmented
        if key not in self._chains:
            lists = self.transforms.in_order(augmented=augmented)
            try:
                self._chains[key] = finish(self._start(split), *lists)
            except ShapeError as error:
                raise ValueError(
                    f"{error} Where `augment` changes the shape, `eval_transform` must change it "
                    "alike, as CenterCrop does for RandomCrop."
                ) from error
        return self._chains[key]

    def _start(self, split: str) -> CompiledTransforms:
        images = self.stores[split].images
        chain = start_chain(images.shape[1:], images.dtype, self.device)
        chain.whitened = self.data.preprocessed
        return chain

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_stores": {}, "_chains": {}, "_routes": {}}
