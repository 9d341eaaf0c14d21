"""What our own fitted steps share: a fit in bounded memory, and maps that fuse."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ..ops.affine import Affine
from ..ops.matmul import has_float64, making_constants
from .base import Operator, Shape, ShapeError, Statistics, on_batch_or_image
from .fitted_step import FittedStep, is_ours
from .low_rank import Factors
from .training_images import TrainingImages


class LinearStep(FittedStep):
    """Subtracts a mean, then applies a linear map. Its statistics are float64 buffers.

    A subclass names them in `statistics`, and writes `compute_statistics`, `forward_map` and
    `inverse_map`.
    """

    statistics: ClassVar[tuple[str, ...]]
    newer_statistics: ClassVar[tuple[str, ...]] = ()  # empty where an older state lacks them
    settings: ClassVar[tuple[str, ...]] = ()  # the attributes that a fit depends on
    any_size: ClassVar[bool] = False  # whether it takes other heights and widths than the fit's
    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in self.statistics:
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))
        self._maps: dict[object, Operator] = {}
        self._fitted_with: dict[str, object] = {}

    def check_settings(self) -> None:
        """Refuse a bad value among `settings`."""

    def _settings(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.settings}

    @property
    def is_ready(self) -> bool:
        """Whether it holds statistics for the settings that it has now."""
        return self._fitted_by is not None and self._fitted_with == self._settings()

    def check_fitted(self) -> None:
        super().check_fitted()
        for name, value in self._fitted_with.items():
            if getattr(self, name) != value:
                raise ValueError(
                    f"{type(self).__name__} was fitted with {name}={value!r}, which is "
                    f"{getattr(self, name)!r} now. Call fit(images) again, or make a new step."
                )

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        """The slow part of a fit, which a DataModule caches."""
        raise NotImplementedError

    def cache_key(self, images: TrainingImages) -> object:
        """The settings that `compute_statistics` depends on. With None it is never cached."""
        return None

    def finish_fit(self, computed: Statistics) -> None:
        """The quick part of a fit, which is not cached."""
        for name in self.statistics:
            setattr(self, name, computed.get(name, torch.empty(0)).to(getattr(self, name)))
        self._fitted_with = self._settings()
        self._maps, self._fitted_by = {}, "user" if self.mean.numel() else None

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def amplifies_rounding(self) -> bool:
        """Whether float32's rounding errors would grow past 1e-4 of the output."""
        return False

    def working_dtype(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        """The dtype of the products for images of `dtype`."""
        return torch.float64 if self.amplifies_rounding() and has_float64(device) else dtype

    def factors(self) -> Factors | None:
        """The matrix as thin factors, for a file, if it has such."""
        return None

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
        self.check_settings()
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
        """The map for images of `shape` and `dtype`, built once. For uint8 it gives float32."""
        self.check_fitted()
        self.check_shape(shape, inverse=inverse)
        key = (device, dtype, inverse)
        if key in self._maps:
            return self._maps[key]
        with making_constants():
            if dtype == torch.uint8:  # fused, so that no rounding comes before a float64 product
                on_floats = self._map(shape, device, torch.float32, inverse=inverse)
                scale = Affine.of(device, scale=1 / 255)
                self._maps[key] = scale.fuse(on_floats) or (lambda x: on_floats(scale(x)))
            else:
                build = self.inverse_map if inverse else self.forward_map
                self._maps[key] = build(device, dtype)
        return self._maps[key]

    def _run(self, images: Tensor, *, inverse: bool) -> Tensor:
        dtype = images.dtype if images.dtype in (torch.uint8, torch.float64) else torch.float32
        operator = self._map(tuple(images.shape[1:]), images.device, dtype, inverse=inverse)
        return operator(images).to(images.dtype if images.is_floating_point() else torch.float32)

    def _users_tensors(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for pair in super()._users_tensors() if pair[0] not in self.statistics)

    def _load_from_state_dict(self, state: Statistics, prefix: str, *args: Any) -> None:
        # Ours are large and never change in place, so they are shared with the state, not copied.
        _, _, missing_keys, *_ = args
        keys = {prefix + name: name for name in self.statistics}
        rest = {key: state[key] for key in state if key not in keys}
        super()._load_from_state_dict(rest, prefix, *args)
        found = {name: state[key] for key, name in keys.items() if key in state}
        settled = {prefix + name for name in (*found, *self.newer_statistics)}
        missing_keys[:] = [key for key in missing_keys if key not in settled]
        if settled == keys.keys():
            LinearStep.finish_fit(self, found)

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

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_maps": {}}
