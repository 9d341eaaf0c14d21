"""ZCA whitening of whole images."""

from collections.abc import Callable, Iterable
from typing import Literal

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_choice
from ..ops.matmul import Linear, full_precision
from .base import Operator, Statistics
from .mirror import MirrorProduct, covariance_blocks
from .moments import moments
from .spectral import (
    Center,
    SpectralStep,
    centre_for,
    centre_on,
    decompose,
    within_limits,
)
from .training_images import TrainingImages


def measure_spectrum(
    batches: Iterable[Tensor], affine: Affine, center: Center, *, mirror: bool
) -> Statistics:
    measured = moments(within_limits(batches), affine)
    mean, shape = measured.mean, measured.mean.shape
    centre_on(measured, centre_for((mean + mean.flip(2)) / 2 if mirror else mean, center))
    in_halves = mirror and shape[2] > 1
    blocks = covariance_blocks(measured.covariance, shape) if in_halves else [measured.covariance]
    return decompose(measured.mean, measured.count * (2 if mirror else 1), *blocks)


class ZCA(SpectralStep):
    """(x − mean) · U (Λ + ε)^−½ Uᵀ, where UΛUᵀ is the covariance of the flattened images.

    Args:
        eps: ε, as a multiple of the mean eigenvalue. At 0, directions with no variance are dropped.
        relative: If false, ε is `eps` itself.
        unbiased: Divide the covariance by N − 1, not N.
        fit_on: Where augmentation comes first, fit on one "augmented" pass or on "clean" images.
        mirror: Fit on the images and their left-right mirrors, which halves the cost of whitening.
            None means: when fitted on images that are flipped half the time.
        center: Subtract the mean image ("pixel"), each channel's mean ("channel"), or "none".
    """

    def __init__(
        self,
        eps: float = 0.1,
        *,
        relative: bool = True,
        unbiased: bool = False,
        fit_on: Literal["augmented", "clean"] = "augmented",
        mirror: bool | None = None,
        center: Center = "pixel",
    ) -> None:
        super().__init__(eps, relative, unbiased, fit_on)
        check_choice("mirror", mirror, (None, True, False))
        check_choice("center", center, ("pixel", "channel", "none"))
        self.mirror, self.center = mirror, center

    def _mirrors(self, flipped: bool) -> bool:
        return flipped if self.mirror is None else self.mirror

    def cache_key(self, images: TrainingImages) -> object:
        return "spectrum", self.center, self._mirrors(images.flipped)

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        return measure_spectrum(*images.read(), self.center, mirror=self._mirrors(images.flipped))

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        centring = Affine.of(device, working, centre=self.mean)
        return Product(centring, self._matrix(self.gains(), device, working), dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        matrix = self._matrix(self.gains(inverse=True), device, dtype)
        return InverseProduct(matrix, self.mean.to(device, dtype))

    def _matrix(
        self, gains: Tensor, device: torch.device, dtype: torch.dtype
    ) -> Callable[[Tensor], Tensor]:
        """U diag(gains) Uᵀ, as a map of images."""

        def block(vectors: Tensor, gains: Tensor) -> Tensor:
            root = vectors.to(device, dtype, copy=True).mul_(gains.sqrt().to(device, dtype))
            with full_precision(device):
                return Linear(root)(root)

        even_size = len(self.eigenvectors)
        even = block(self.eigenvectors, gains[:even_size])
        if even_size == len(gains):
            return Flattened(Linear(even), tuple(self.mean.shape))
        odd = block(self.odd_eigenvectors, gains[even_size:])
        return MirrorProduct.of(even, odd, self.mean.shape)
