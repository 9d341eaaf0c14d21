"""ZCA whitening of whole images."""

from functools import partial

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_choice
from ..ops.matmul import Linear
from ..ops.symmetric import symmetric_product
from .base import Operator, Statistics
from .decomposition import decompose, spectrum_key
from .low_rank import Factors, LowRankZCA, RowMap
from .mirror import MirrorProduct, basis_lengths, whole_vectors
from .moments import Center
from .spectral import Eps, FitOn, SpectralStep
from .training_images import TrainingImages


class ZCA(SpectralStep):
    """(x − mean) · U (Λ + ε)^−½ Uᵀ, where UΛUᵀ is the covariance of the flattened images.

    Args:
        eps: ε, as a multiple of the mean eigenvalue. At 0, directions with no variance are dropped.
            "auto" is 0.1, raised as far as a small number of images needs.
        relative: If false, ε is `eps` itself.
        unbiased: Divide the covariance by N − 1, not N.
        fit_on: Where augmentation comes first, fit on one "augmented" pass or on "clean" images.
        mirror: Fit on the images and their left-right mirrors, which halves the cost of whitening.
            None means: when fitted on images that are flipped half the time.
        center: Subtract the mean image ("pixel"), each channel's mean ("channel"), or "none".
    """

    settings = ("eps", "relative", "unbiased", "fit_on", "mirror", "center")

    def __init__(
        self,
        eps: Eps = "auto",
        *,
        relative: bool = True,
        unbiased: bool = False,
        fit_on: FitOn = "augmented",
        mirror: bool | None = None,
        center: Center = "pixel",
    ) -> None:
        super().__init__(eps, relative, unbiased, fit_on)
        self.mirror, self.center = mirror, center
        self.check_settings()

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("mirror", self.mirror, (None, True, False))
        check_choice("center", self.center, ("pixel", "channel", "none"))

    def _mirrors(self, flipped: bool) -> bool:
        return flipped if self.mirror is None else self.mirror

    def cache_key(self, images: TrainingImages) -> object:
        return spectrum_key(self.center, mirror=self._mirrors(images.flipped))

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        return decompose(images, self.center, mirror=self._mirrors(images.flipped))

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        centring = Affine.of(device, working, centre=self.mean)
        return Product(centring, self._matrix(self.gains(), device, working), dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        working = self.working_dtype(device, dtype)
        matrix = self._matrix(self.gains(inverse=True), device, working)
        return InverseProduct(matrix, self.mean.to(device, working), dtype)

    def _matrix(self, gains: Tensor, device: torch.device, dtype: torch.dtype) -> Operator:
        """U diag(gains) Uᵀ, as a map of images."""
        if not self.odd_eigenvectors.numel():
            return Flattened(_block(self.eigenvectors, gains, device, dtype), self.output_shape)
        # Splitting and joining each scale by √2, which halved gains make up for. The middle column
        # of an odd width is scaled by 2 and by 1.
        even_gains, odd_gains = (gains / 2).tensor_split([len(self.eigenvectors)])
        even = _block(self.eigenvectors, even_gains, device, dtype)
        if self.mean.shape[2] % 2:
            middle = basis_lengths(self.mean.shape)[0] / 2**0.5
            even = partial(_in_scaled_basis, even, middle.to(device, dtype))
        return MirrorProduct(even, _block(self.odd_eigenvectors, odd_gains, device, dtype))

    def factors(self) -> Factors:
        gains, vectors = self.gains().cpu(), self.eigenvectors.cpu()
        kept = [gains[: vectors.shape[1]]]
        if self.odd_eigenvectors.numel():
            kept.append(gains[len(vectors) :][: self.odd_eigenvectors.shape[1]])
            vectors = whole_vectors(vectors, self.odd_eigenvectors.cpu(), self.mean.shape)
        rest = self.epsilon.cpu().rsqrt().nan_to_num(posinf=0)
        return Factors(vectors, torch.cat([*kept, rest[None]]), torch.empty(0))


def _block(vectors: Tensor, gains: Tensor, device: torch.device, dtype: torch.dtype) -> RowMap:
    """One block's U diag(gains) Uᵀ: as two thin products, or as one matrix if that costs less."""
    size, rank = vectors.shape
    basis = vectors.to(device, dtype)
    if 2 * rank < size:
        return LowRankZCA(basis, gains[: rank + 1])
    rest = float(gains[-1]) if rank < size else 0  # the gain outside the eigenvectors' span
    matrix = symmetric_product(basis * (gains[:rank] - rest).to(basis), basis)
    matrix.diagonal().add_(rest)
    return Linear(matrix)


def _in_scaled_basis(row_map: RowMap, lengths: Tensor, rows: Tensor) -> Tensor:
    return row_map(rows / lengths).mul_(lengths)
