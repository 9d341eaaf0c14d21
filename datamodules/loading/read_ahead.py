"""The host's part of each pass, done ahead of time so that the device need not wait for it."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from multiprocessing import current_process

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .routes import BatchPlan, Route

PASSES_AHEAD = 2
FEWEST_IMAGES_FOR_WORKERS = 1024  # starting them takes as long as a few hundred images do

Pass = Sequence[BatchPlan]


def _read(route: Route, plans: Pass) -> Tensor:
    positions = np.concatenate([plan.positions for plan in plans])
    return route.images.on_host.index_select(0, torch.from_numpy(route.image_rows[positions]))


def streamed_images(route: Route, passes: Sequence[Pass]) -> Iterator[list[Tensor]]:
    """Each pass's stored images. Only the caller's thread touches the device, as MPS demands."""
    with ThreadPoolExecutor(1) as pool:
        pending: deque[Future[Tensor]] = deque()
        for plans in passes:
            pending.append(pool.submit(_read, route, plans))
            if len(pending) > PASSES_AHEAD:
                yield [pending.popleft().result()]
        while pending:
            yield [pending.popleft().result()]


class _HostHalves(Dataset[list[Tensor]]):
    """An item is one batch, with each view after the steps that the host runs."""

    def __init__(self, route: Route, plans: Pass) -> None:
        self.route, self.plans = route, plans

    def __len__(self) -> int:
        return len(self.plans)

    @torch.no_grad()
    def __getitem__(self, number: int) -> list[Tensor]:
        plan, results = self.plans[number], []
        images = _read(self.route, [plan])
        for view, (on_host, _) in enumerate(self.route.halves):
            drawn = self.route.draw(plan, view)[: len(on_host.stages)]
            results.append(on_host.apply(images, None, drawn)[0])
        return results


def _count_workers(route: Route, plans: Pass, asked: int | None) -> int:
    kernels = [stage.kernel for on_host, _ in route.halves for stage in on_host.stages]
    # Workers are forked, since a lambda can't be pickled. Each would repeat the draws of a step
    # that has a generator of its own.
    can_fork = sys.platform == "linux" and not current_process().daemon
    if not (can_fork and all(getattr(kernel, "repeatable", True) for kernel in kernels)):
        return 0
    if asked is not None:
        return asked
    cores = torch.get_num_threads()
    few = sum(len(plan.positions) for plan in plans) < FEWEST_IMAGES_FOR_WORKERS
    return 0 if few or (cores == 1 and route.images.device.type == "cpu") else cores


def transformed_images(
    route: Route, passes: Sequence[Pass], workers: int | None
) -> Iterator[list[Tensor]]:
    """Each pass's views after the steps that run image by image, on all cores."""
    plans = [plan for plans in passes for plan in plans]
    work = _HostHalves(route, plans)
    batches: Iterator[list[Tensor]] = map(work.__getitem__, range(len(work)))
    if workers := min(_count_workers(route, plans, workers), len(plans)):
        _ = route.images.on_host  # before the fork, since a worker can't reach the device
        loader = DataLoader(
            work,
            batch_size=None,
            num_workers=workers,
            prefetch_factor=len(passes[0]) // workers + 2,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # else it would draw from the global one
        )
        batches = iter(loader)
    for plans_of_pass in passes:
        views = zip(*islice(batches, len(plans_of_pass)), strict=True)
        yield [torch.cat(parts) if len(parts) > 1 else parts[0] for parts in views]
