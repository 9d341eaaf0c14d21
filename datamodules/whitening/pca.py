"""PCA whitening of whole images."""

from typing import Literal

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_integer
from ..ops.matmul import Linear
from .base import Operator, Statistics
from .spectral import SpectralStep
from .training_images import TrainingImages
from .zca import measure_spectrum


class PCA(SpectralStep):
    """(x − mean) · U (Λ + ε)^−½: the whitened principal components, largest first.

    All components come in the image's shape, and the top `components` as (components, 1, 1).
    The other arguments are those of `ZCA`.
    """

    def __init__(
        self,
        eps: float = 0.1,
        *,
        components: int | None = None,
        relative: bool = True,
        unbiased: bool = False,
        fit_on: Literal["augmented", "clean"] = "augmented",
    ) -> None:
        super().__init__(eps, relative, unbiased, fit_on)
        self.components = None if components is None else check_integer("components", components, 1)

    def cache_key(self, images: TrainingImages) -> object:
        return "spectrum", "pixel", False  # the same as ZCA's, so one fit serves both

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        return measure_spectrum(*images.read(), "pixel", mirror=False)

    def finish_fit(self, measured: Statistics) -> None:
        vectors = measured["eigenvectors"]
        if (self.components or 0) > len(vectors):
            raise ValueError(
                f"components is {self.components}, but images have {len(vectors)} values."
            )
        vectors = vectors[:, : self.components]
        # An eigenvector's sign is arbitrary: make its largest entry positive, on every machine.
        signs = vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
        super().finish_fit({**measured, "eigenvectors": vectors * signs})

    def output_size(self) -> int:
        return self.eigenvectors.shape[1]

    def _scaled_vectors(self, *, inverse: bool) -> Tensor:
        return self.eigenvectors * self.gains(inverse=inverse)[: self.eigenvectors.shape[1]]

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        matrix = Linear(self._scaled_vectors(inverse=False).T.to(device, working))
        centring = Affine.of(device, working, centre=self.mean)
        return Product(centring, Flattened(matrix, self.output_shape), dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        matrix = Linear(self._scaled_vectors(inverse=True).to(device, dtype))
        return InverseProduct(
            Flattened(matrix, tuple(self.mean.shape)), self.mean.to(device, dtype)
        )
