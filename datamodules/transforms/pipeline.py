"""Compiles lists of transforms into batched stages."""

import logging
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import starmap, zip_longest
from operator import is_
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info
from xxhash import xxh3_64_intdigest

from ..ops.affine import Affine, Product
from ..whitening.base import check_batch
from .compiled import CompiledTransforms, probe_images
from .draws import Draws
from .kernels.containers import UnequalSizes
from .per_image import append_per_image, append_whole_batch, takes_whole_batch
from .registry import Step, flatten, kernel_for

log = logging.getLogger("whitelight")


def start_chain(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> CompiledTransforms:
    return CompiledTransforms(probe_images(4, shape, dtype).to(device))


@torch.inference_mode(False)
def extend(chain: CompiledTransforms, *lists: Iterable[Step]) -> CompiledTransforms:
    """Add the lists' steps. Each list starts in 8-bit units, unless the images are whitened."""
    for steps in lists:
        chain.eight_bit = not chain.whitened
        queue = deque(steps)
        while queue:
            if takes_whole_batch(queue[0]):
                append_whole_batch(queue.popleft(), chain)
                continue
            if append := kernel_for(queue[0]):
                with suppress(UnequalSizes):
                    append(queue[0], chain)
                    queue.popleft()
                    continue
            append_per_image(queue, chain)
    return chain


def finish(chain: CompiledTransforms, *lists: Iterable[Step]) -> CompiledTransforms:
    """Add the lists' steps, and end in floats."""
    extend(chain, *lists).to_floats()
    return chain


def log_fallbacks(*chains: CompiledTransforms) -> None:
    stages = (stage for chain in chains for stage in chain.stages if stage.backend == "per image")
    for name in dict.fromkeys(name for stage in stages for name in stage.names):
        log.warning("%s runs image by image, which is slower than a batched kernel.", name)


class Pipeline(nn.Module):
    """A list of transforms that runs on whole batches, with a random draw for each image.

    It takes uint8 images (N, C, H, W), or floats in 0–1, and returns float32. It is compiled at
    the first call for each shape, dtype and device, and again when a step's statistics change.

    Args:
        lists: A list of steps or a `Compose`; or several, which run one after another.
        seed: Starts the pipeline's own random stream; no global generator is touched. Without
            it, the stream follows from the state that torch's generator has now.
    """

    def __init__(self, *lists: Any, seed: int | None = None) -> None:
        super().__init__()
        self.lists = [flatten(steps) for steps in lists]
        self.seed = (
            xxh3_64_intdigest(torch.get_rng_state().numpy().tobytes()) if seed is None else seed
        )
        self.stateful = nn.ModuleList(s for s in flatten(self.lists) if isinstance(s, nn.Module))
        self._calls = 0
        self._statistics: list[Tensor] = []
        self._chains: dict[object, CompiledTransforms] = {}

    def compile_for(self, images: Tensor) -> CompiledTransforms:
        check_batch(images)
        if not all(starmap(is_, zip_longest(self._statistics, self.buffers()))):
            self._chains, self._statistics = {}, list(self.buffers())
        key = images.shape[1:], images.dtype, images.device
        if key not in self._chains:
            self._chains[key] = finish(start_chain(*key), *self.lists)
            log_fallbacks(self._chains[key])
        return self._chains[key]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Any:
        """Return the images, or with `labels` both, since MixUp and CutMix change those too."""
        chain = self.compile_for(images)
        worker = get_worker_info()  # each epoch's workers start from a copy of this object
        draws = Draws([self.seed, self._calls, worker.seed if worker else 0], labels)
        self._calls += 1
        images = chain(images.float() if images.is_floating_point() else images, draws)
        return images if labels is None else (images, draws.labels)

    def linear_end(self, images: Tensor) -> tuple[Affine | Product | None, list[str], torch.Size]:
        """The last linear steps as one map, the names of those before it, and its input's shape."""
        probe = images[:1].float()
        stages = self.compile_for(probe).stages
        last = stages[-1].op if stages else None
        shape = CompiledTransforms(probe, stages=stages[:-1])(probe, Draws([0])).shape[1:]
        earlier = [name for stage in stages[:-1] for name in stage.names]
        return last if isinstance(last, Affine | Product) else None, earlier, shape

    def __repr__(self) -> str:
        if self._chains:
            return str(list(self._chains.values())[-1])
        return f"Pipeline({flatten(self.lists)}), to be compiled at the first call"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_chains": {}}
