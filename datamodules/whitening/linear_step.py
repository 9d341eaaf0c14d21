"""What our own fitted steps share: a fit in bounded memory, and maps that fuse."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ..ops.matmul import has_float64, making_constants
from .base import Operator, Shape, ShapeError, Statistics, on_batch_or_image
from .fitted_step import FittedStep, is_ours
from .training_images import TrainingImages


class LinearStep(FittedStep):
    """Subtracts a mean, then applies a linear map. Its statistics are float64 buffers.

    A subclass names them in `statistics`, and writes `compute_statistics`, `forward_map` and
    `inverse_map`.
    """

    statistics: ClassVar[tuple[str, ...]]
    any_size: ClassVar[bool] = False  # whether it takes other heights and widths than the fit's
    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in self.statistics:
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))
        self._maps: dict[object, Operator] = {}

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        """The slow part of a fit, which a DataModule caches."""
        raise NotImplementedError

    def cache_key(self, images: TrainingImages) -> object:
        """The settings that `compute_statistics` depends on. With None it is never cached."""
        return None

    def finish_fit(self, computed: Statistics) -> None:
        """The quick part of a fit, which is not cached."""
        for name in self.statistics:
            setattr(self, name, computed[name].to(getattr(self, name)))
        self._maps, self._fitted_by = {}, "user" if self.mean.numel() else None

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def output_size(self) -> int:
        """How many values a whitened image has."""
        return self.mean.numel()

    @property
    def output_shape(self) -> Shape:
        kept = self.output_size()
        return tuple(self.mean.shape) if kept == self.mean.numel() else (kept, 1, 1)

    def check_shape(self, shape: Shape, *, inverse: bool) -> None:
        """Refuse images (C, H, W) unlike those of the fit."""
        expected = self.output_shape if inverse else tuple(self.mean.shape)
        if shape[0] != expected[0] or not (self.any_size or shape == expected):
            wanted = f"{expected[0]} channels" if self.any_size else f"shape {expected}"
            raise ShapeError(
                f"{type(self).__name__} was fitted for {wanted}, but got shape {shape}."
            )

    @torch.no_grad()
    def fit(self, images: Tensor) -> Self:
        """Fit on images (N, C, H, W): uint8 is read as 0–1, floats as they are."""
        self.check_fit_input(images)
        self.finish_fit(self.compute_statistics(TrainingImages.of(images)))
        return self

    def forward(self, images: Tensor) -> Tensor:
        """Whiten images (N, C, H, W), or one image (C, H, W)."""
        return on_batch_or_image(partial(self._run, inverse=False), images)

    def inverse(self, images: Tensor) -> Tensor:
        """Undo `forward`."""
        return on_batch_or_image(partial(self._run, inverse=True), images)

    def on_device(self, shape: Shape, device: torch.device) -> Operator:
        if is_ours(self.forward):
            return self._map(shape, device, torch.float32, inverse=False)
        return super().on_device(shape, device)

    def _map(
        self, shape: Shape, device: torch.device, dtype: torch.dtype, *, inverse: bool
    ) -> Operator:
        """The map for images of `shape`, built once for each device and dtype."""
        self.check_fitted()
        self.check_shape(shape, inverse=inverse)
        key = (device, dtype, inverse)
        if key not in self._maps:
            with making_constants():
                build = self.inverse_map if inverse else self.forward_map
                self._maps[key] = build(device, dtype)
        return self._maps[key]

    def _run(self, images: Tensor, *, inverse: bool) -> Tensor:
        dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
        operator = self._map(tuple(images.shape[1:]), images.device, dtype, inverse=inverse)
        return operator(images).to(images.dtype)

    def _users_tensors(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for pair in super()._users_tensors() if pair[0] not in self.statistics)

    def _load_from_state_dict(self, state: Statistics, prefix: str, *args: Any) -> None:
        # Ours are large and never change in place, so they are shared with the state, not copied.
        _, _, missing_keys, *_ = args
        keys = {prefix + name: name for name in self.statistics}
        rest = {key: state[key] for key in state if key not in keys}
        super()._load_from_state_dict(rest, prefix, *args)
        missing_keys[:] = [key for key in missing_keys if key not in keys or key not in state]
        if all(key in state for key in keys):
            LinearStep.finish_fit(self, {name: state[key] for key, name in keys.items()})

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Follow a model to its device, but never into half precision.
        ours = {name: self._buffers[name] for name in self.statistics}
        device = fn(torch.empty(0, device=self.mean.device)).device
        self._buffers.update(dict.fromkeys(ours))
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, tensor in ours.items():
            assert tensor is not None
            self._buffers[name] = tensor.to(device) if has_float64(device) else tensor
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_maps": {}}
