"""PCA whitening of whole images."""

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_integer
from ..ops.matmul import Linear
from .base import Operator, Statistics
from .decomposition import MAX_VALUES, decompose, spectrum_key
from .low_rank import Factors, RowMap, completing_rotation
from .spectral import Eps, FitOn, SpectralStep
from .training_images import TrainingImages


class PCA(SpectralStep):
    """(x − mean) · U (Λ + ε)^−½: the whitened principal components, largest first.

    All components come in the image's shape, and the top `components` as (components, 1, 1).
    The other arguments are those of `ZCA`.
    """

    statistics = (*SpectralStep.statistics, "rotation")
    newer_statistics = ("rotation",)
    settings = ("eps", "relative", "unbiased", "fit_on", "components")
    rotation: Tensor  # fixes the directions past the eigenvectors, if the output has such

    def __init__(
        self,
        eps: Eps = "auto",
        *,
        components: int | None = None,
        relative: bool = True,
        unbiased: bool = False,
        fit_on: FitOn = "augmented",
    ) -> None:
        super().__init__(eps, relative, unbiased, fit_on)
        self.components = components
        self.check_settings()

    def check_settings(self) -> None:
        super().check_settings()
        if self.components is not None:
            self.components = check_integer("components", self.components, 1)

    def cache_key(self, images: TrainingImages) -> object:
        return spectrum_key("pixel", mirror=False)  # one fit serves ZCA and PCA

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        return decompose(images, "pixel", mirror=False)

    def finish_fit(self, computed: Statistics) -> None:
        vectors = computed["eigenvectors"][:, : self.components]
        size, rank = vectors.shape
        outputs = self.components or size
        if outputs > size:
            raise ValueError(f"components is {outputs}, but images have {size} values.")
        if rank < outputs and size <= min(2 * rank, MAX_VALUES):  # one matrix is then cheaper
            others = torch.linalg.qr(vectors, mode="complete").Q[:, rank:outputs]
            vectors, rank = torch.cat([vectors, others], 1), outputs
        # An eigenvector's sign is arbitrary: make its largest entry positive, on every machine.
        vectors = vectors * torch.where(vectors.amax(0) >= -vectors.amin(0), 1, -1)
        rotation = completing_rotation(vectors) if rank < outputs else torch.empty(0)
        super().finish_fit({**computed, "eigenvectors": vectors, "rotation": rotation})

    def kept(self, values: Tensor) -> Tensor:
        return values[: self.components]

    def output_size(self) -> int:
        if self.rotation.numel():
            return len(self.kept(self.eigenvalues))
        return self.eigenvectors.shape[1]

    def factors(self) -> Factors | None:
        if not self.rotation.numel():
            return None
        return Factors(self.eigenvectors, self.kept(self.gains()), self.rotation)

    def _row_map(self, device: torch.device, dtype: torch.dtype, *, inverse: bool) -> RowMap:
        if factors := self.factors():
            return factors.row_map(device, dtype, inverse=inverse)
        scaled = self.eigenvectors * self.gains(inverse=inverse)[: self.output_size()]
        return Linear((scaled if inverse else scaled.T).to(device, dtype))

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        matrix = Flattened(self._row_map(device, working, inverse=False), self.output_shape)
        return Product(Affine.of(device, working, centre=self.mean), matrix, dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        working = self.working_dtype(device, dtype)
        matrix = Flattened(self._row_map(device, working, inverse=True), tuple(self.mean.shape))
        return InverseProduct(matrix, self.mean.to(device, working), dtype)
