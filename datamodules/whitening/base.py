"""What every preprocessing step of ours has in common."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from ..ops.affine import Affine
from ..ops.matmul import has_float64

Shape = tuple[int, ...]
Statistics = dict[str, Tensor]
Operator = Callable[..., Tensor]

VALUES_PER_PASS = 2**20  # a chunk this size stays in the CPU's cache


class ShapeError(ValueError):
    """The images are unlike those of the fit."""


def images_per_pass(shape: Iterable[int]) -> int:
    return max(1, VALUES_PER_PASS // torch.Size(list(shape)).numel())


def check_batch(images: Tensor) -> None:
    if not isinstance(images, Tensor) or images.ndim != 4:
        found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
        raise ValueError(f"Expected a tensor of images (N, C, H, W), got {found}.")
    if images.dtype != torch.uint8 and not images.is_floating_point():
        raise ValueError(f"Expected uint8 or floating-point images, got {images.dtype}.")


def unit_scale(images: Tensor) -> Affine:
    """The map from stored values to what steps work on: uint8 becomes 0–1, floats stay."""
    dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
    return Affine.of(images.device, dtype, scale=1 / 255 if images.dtype == torch.uint8 else 1.0)


class FittedStep(nn.Module):
    """A step with statistics, which are float64 buffers.

    A subclass names its buffers in `statistics`, and writes `measure`, `operator` and
    `inverse_operator`.
    """

    statistics: ClassVar[tuple[str, ...]]
    any_size: ClassVar[bool] = False  # whether it takes other heights and widths than the fit's
    fit_on: Literal["augmented", "clean"] = "clean"
    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in self.statistics:
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))
        self._operators: dict[object, Operator] = {}

    def measure(self, batches: Iterable[Tensor], affine: Affine, *, flipped: bool) -> Statistics:
        """Measure `affine(batch)` over all batches. `flipped`: half the images are mirrored."""
        raise NotImplementedError

    def measure_key(self, *, flipped: bool) -> object:
        """The settings that `measure` depends on, for the cache's key. None is never cached."""
        return None

    def adopt(self, measured: Statistics) -> None:
        """Finish the fit: the quick part, which is not cached."""
        self.load_state_dict(measured)

    def operator(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def inverse_operator(self, device: torch.device, dtype: torch.dtype) -> Operator:
        raise NotImplementedError

    def output_size(self) -> int:
        """How many values are left of the `mean`'s."""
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
        check_batch(images)
        if images.numel() == 0:
            raise ValueError(f"{type(self).__name__} can't be fitted on no images.")
        batches = images.split(images_per_pass(images.shape[1:]))
        self.adopt(self.measure(batches, unit_scale(images), flipped=False))
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self._run(images, inverse=False)

    def inverse(self, images: Tensor) -> Tensor:
        """Undo `forward`."""
        return self._run(images, inverse=True)

    def compiled(
        self, shape: Shape, device: torch.device, dtype: torch.dtype, *, inverse: bool = False
    ) -> Operator:
        """The operator for images of `shape`, built once for each device and dtype."""
        if not self.mean.numel():
            raise ValueError(f"{type(self).__name__} is not fitted: call fit(images) first.")
        self.check_shape(shape, inverse=inverse)
        key = (device, dtype, inverse)
        if key not in self._operators:
            with torch.inference_mode(False):  # autograd may use it later
                build = self.inverse_operator if inverse else self.operator
                self._operators[key] = build(device, dtype)
        return self._operators[key]

    def _run(self, images: Tensor, *, inverse: bool) -> Tensor:
        check_batch(images)
        scale = unit_scale(images)
        operator = self.compiled(
            tuple(images.shape[1:]), images.device, scale.dtype, inverse=inverse
        )
        if images.is_floating_point():
            return operator(images).to(images.dtype)
        return operator(scale(images))

    def _load_from_state_dict(self, state: Statistics, prefix: str, *args: Any) -> None:
        # The sizes are known only after a fit, so take the tensors instead of copying into them.
        _, _, missing_keys, *_ = args
        for name in self.statistics:
            if prefix + name not in state:
                missing_keys.append(prefix + name)
            else:
                setattr(self, name, state[prefix + name].to(getattr(self, name)))
        self._operators = {}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Follow a model to its device, but never into half precision.
        device = fn(torch.empty(0, device=self.mean.device)).device
        if has_float64(device):
            for name in self.statistics:
                setattr(self, name, getattr(self, name).to(device))
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_operators": {}}
