"""The chosen data on one device, with the statistics and compiled steps that its batches need."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import torch

from ..ops.devices import fits_on
from ..storage.cache import Cache
from ..transforms import ImageKind, compile_lists
from ..transforms.compiled import CompiledTransforms
from ..transforms.compiler import log_slow_steps
from ..transforms.kernels.registry import Step
from ..whitening.base import ShapeError, Statistics
from .fitting import Fitter
from .passes import make_batches
from .placement import PlacedImages
from .routes import BatchPlan, Route
from .scale_check import check_one_scale
from .splits import ChosenData, SplitRows
from .transform_lists import TransformLists

CHECKED_IMAGES = 128


@dataclass
class BatchMaker:
    """Each part is made when it is first needed, and kept."""

    data: ChosenData
    lists: TransformLists
    cache: Cache
    stream: bool | None
    workers: int | None
    device: torch.device
    statistics: list[Statistics] | None = None  # one for each fitted step
    _placed: dict[str, PlacedImages] = field(default_factory=dict)
    _compiled: dict[tuple[torch.dtype, bool], list[CompiledTransforms]] = field(
        default_factory=dict
    )
    _routes: dict[tuple[str, bool], Route] = field(default_factory=dict)

    def move_to(self, device: torch.device) -> None:
        if device != self.device:
            self.device, self._placed, self._compiled, self._routes = device, {}, {}, {}

    def change_augment(self, augment: Any) -> None:
        """The statistics stay, since a network may have been trained on them."""
        self.lists, self._compiled, self._routes = self.lists.with_augment(augment), {}, {}
        if self.statistics is not None:
            self._check_scale()

    @torch.inference_mode(False)
    @torch.no_grad()
    def fit(self) -> list[Statistics]:
        """Fit or load the statistics, unless there are some."""
        if self.statistics is None:
            if self.lists.augment_first:
                self._check_scale()
            stored, classes = self._stored(self.data.fit_on), len(self.data.classes)
            Fitter(stored, self.lists, self.cache, classes, self.workers).fit()
            # A step that can't work fails now too.
            log_slow_steps(*self.compiled(augmented=True), *self.compiled(augmented=False))
            if not self.lists.augment_first:
                self._check_scale()
            self.statistics = [dict(step.state_dict()) for step in self.lists.fitted_steps]
        return self.statistics

    @torch.inference_mode(False)
    def use_statistics(self, statistics: list[Statistics]) -> None:
        self._compiled, self._routes = {}, {}
        for step, state in zip(self.lists.fitted_steps, statistics, strict=True):
            step.load_state_dict(state)
        self.statistics = statistics

    def kind_of(self, split: SplitRows) -> ImageKind:
        images = split.split.images
        return ImageKind(tuple(images.shape[1:]), images.dtype, self.device, self.data.preprocessed)

    def compiled(self, split: str = "train", *, augmented: bool) -> list[CompiledTransforms]:
        """Each view's way from the stored images. The steps must be fitted."""
        takes = self.kind_of(self.data.splits[split])
        if (key := (takes.dtype, augmented)) not in self._compiled:
            preprocess = self.lists.preprocess if augmented else self.lists.for_evaluation(takes)
            views = self.lists.of_each_view(preprocess, augmented=augmented)
            self._compiled[key] = [self._compile(takes, *v, augmented=augmented) for v in views]
        return self._compiled[key]

    def route(self, split: str, *, augmented: bool) -> Route:
        if (split, augmented) not in self._routes:
            self.fit()
            route = self._stored(self.data.splits[split])
            early = self._preprocessed_once(route) if augmented else None
            route = early or replace(route, views=self.compiled(split, augmented=augmented))
            self._routes[split, augmented] = route
        return self._routes[split, augmented]

    def _compile(self, takes: ImageKind, *lists: list[Step], augmented: bool) -> CompiledTransforms:
        try:
            classes = len(self.data.classes)
            return compile_lists(takes, *lists, training=augmented, num_classes=classes)
        except ShapeError as error:
            raise ValueError(
                f"{error} Where `augment` changes the shape, `eval_transform` must change it "
                "alike, as CenterCrop does for RandomCrop."
            ) from error

    def _stored(self, split: SplitRows) -> Route:
        """The route through no steps."""
        if split.name not in self._placed:
            self._placed[split.name] = PlacedImages.of(split.split, self.device, self.stream)
        nothing = CompiledTransforms(self.kind_of(split), [], self.data.preprocessed)
        return Route(split, self._placed[split.name], split.rows, [nothing])

    @torch.inference_mode(False)
    def _preprocessed_once(self, stored: Route) -> Route | None:
        """Where whitening comes first, it runs once for the whole split, if the result fits."""
        if self.lists.augment_first or not self.lists.preprocess or stored.images.streamed:
            return None
        whiten = self._compile(stored.views[0].takes, self.lists.preprocess, augmented=True)
        count, kind = len(stored.split), whiten.gives
        steady = self.lists.for_evaluation(whiten.takes) == self.lists.preprocess
        fits = fits_on(self.device, 4 * count * prod(kind.shape))
        if not (whiten.whitened and fits and steady and whiten.is_deterministic()):
            return None
        images = torch.empty(count, *kind.shape, dtype=kind.dtype, device=self.device)
        plans = [BatchPlan(np.arange(n, min(n + 256, count)), [0]) for n in range(0, count, 256)]
        batches = make_batches(replace(stored, views=[whiten]), plans, workers=self.workers)
        for part, batch in zip(images.split(256), batches, strict=True):
            part.copy_(batch.views[0])
        views = [self._compile(kind, view, augmented=True) for view in self.lists.augment]
        return Route(stored.split, PlacedImages(images, self.device), np.arange(count), views)

    def _check_scale(self) -> None:
        """Compare the lists in which training and evaluation differ."""
        train, lists = self.data.splits["train"], self.lists
        takes = self.kind_of(train)
        shared = CompiledTransforms(takes, [], takes.whitened)
        if not lists.augment_first and lists.preprocess:
            shared = self._compile(takes, lists.for_evaluation(takes), augmented=False)
        evaluation = self._compile(shared.gives, lists.eval_transform[0], augmented=False)
        for steps in lists.augment:
            training = self._compile(shared.gives, steps, augmented=True)
            if not (training.keeps_scale and evaluation.keeps_scale):
                rows = train.rows[:: max(1, len(train) // CHECKED_IMAGES)]
                images = shared.on_probes(train.split.images[rows].to(self.device))
                check_one_scale(training, evaluation, images)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_placed": {}, "_compiled": {}, "_routes": {}}
