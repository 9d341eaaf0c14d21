"""A list of transforms as one module."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from ..ops.affine import Affine, Product
from ..ops.blocks import is_captured
from ..whitening.base import check_batch
from .compiled import CompiledTransforms, ImageKind
from .compiler import compile_lists, log_slow_steps
from .inverse import to_pixels
from .kernels.contract import BatchGenerator, Drawn
from .kernels.registry import Step, flatten
from .snapshots import snapshot


def _is_empty(drawn: Drawn) -> bool:
    return all(isinstance(part, tuple) and _is_empty(part) for part in drawn)


class Pipeline(nn.Module):
    """A list of transforms that runs on whole batches, with a random draw for each image.

    It takes uint8 images (N, C, H, W), or floats in 0–1, and returns float32. It is compiled at
    the first call for each shape, dtype and device, and again when a step's settings change.

    Args:
        lists: A list of steps or a `Compose`; or several, which run one after another.
        seed: Starts the pipeline's own random stream, and no global generator is touched. Without
            it, each call takes a seed from torch's generator.
    """

    def __init__(self, *lists: Any, seed: int | None = None) -> None:
        super().__init__()
        self.lists = [list(steps) if isinstance(steps, list) else steps for steps in lists]
        self.seed = seed
        self.stateful = nn.ModuleList(s for s in flatten(self.lists) if isinstance(s, nn.Module))
        self._calls = 0
        self._snapshot: object = None
        self._compiled: dict[object, tuple[CompiledTransforms, bool]] = {}

    def _steps(self) -> list[list[Step]]:
        return [flatten(steps) for steps in self.lists]

    def _compile(self, images: Tensor) -> tuple[CompiledTransforms, bool]:
        """The compiled steps for images like these, and whether they draw anything."""
        check_batch(images)
        if (now := snapshot(self.lists)) != self._snapshot:
            self._compiled, self._snapshot = {}, now
        dtype = torch.float32 if images.is_floating_point() else images.dtype
        kind = ImageKind(tuple(map(int, images.shape[1:])), dtype, images.device)
        if (kind, self.training) not in self._compiled:
            compiled = compile_lists(kind, *self._steps(), training=self.training)
            log_slow_steps(compiled)
            draws = not _is_empty(compiled.draw(BatchGenerator([0]), 1))
            self._compiled[kind, self.training] = compiled, draws
        return self._compiled[kind, self.training]

    def _next_key(self) -> list[int]:
        if self.seed is None:
            return [int(torch.randint(2**62, (), device="cpu"))]
        self._calls += 1
        worker = get_worker_info()  # each epoch's workers start from a copy of this object
        return [self.seed, self._calls - 1, worker.seed if worker else 0]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Any:
        """Return the images, or with `labels` both, since MixUp and CutMix change those too."""
        compiled, draws = self._compile(images)
        if not (is_captured() or len(images)):
            images = images.new_empty(0, *compiled.gives.shape, dtype=torch.float32)
        else:
            drawn = compiled.draw(BatchGenerator(self._next_key() if draws else [0]), len(images))
            images, labels = compiled.apply(images.to(compiled.takes.dtype), labels, drawn)
        return images if labels is None else (images, labels)

    def inverse(self, images: Tensor) -> Tensor:
        """Back to pixels in 0–1. It undoes normalization and whitening, not augmentation."""
        return to_pixels(images, *self._steps())

    def linear_end(self, images: Tensor) -> tuple[Affine | Product | None, list[str], torch.Size]:
        """The last linear steps as one map, the names of those before it, and its input's shape."""
        earlier, last = self._compile(images[:1].float())[0].split_linear_end()
        return last, earlier.names(), torch.Size(earlier.gives.shape)

    def for_export(
        self, shape: Sequence[int], dtype: torch.dtype = torch.uint8
    ) -> Callable[[Tensor], Tensor]:
        """A function of batches of `shape` (C, H, W) that `torch.export` can record."""
        compiled, draws = self._compile(torch.empty(1, *shape, dtype=dtype))
        if slow := compiled.names("per image", "whole batch"):
            raise ValueError(f"{slow[0]} has no batched kernel, so it can't be exported.")
        if draws:
            raise ValueError(
                "The run's evaluation steps are random, or of a random kind, so they can't be "
                "exported."
            )
        compiled(compiled.takes.probe(1))  # kernels make their constants at the first call
        return compiled

    def __repr__(self) -> str:
        if self._compiled:
            return str(list(self._compiled.values())[-1][0])
        return f"Pipeline({flatten(self.lists)}), to be compiled at the first call"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_compiled": {}, "_snapshot": None}


class EvaluationPipeline(Pipeline):
    """Stays in evaluation mode, also within a model that trains."""

    def __init__(self, *lists: Any, seed: int | None = None) -> None:
        super().__init__(*lists, seed=seed)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)
