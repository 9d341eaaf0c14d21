"""A whitening matrix from a file, ours or made elsewhere."""

from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_choice
from ..ops.matmul import Linear
from .base import Operator, Statistics
from .linear_step import LinearStep
from .matrix_files import PIXELS, read_matrix_file
from .training_images import TrainingImages


class StoredWhitening(LinearStep):
    """(x − mean) @ matrix, read from a `.safetensors`, `.npz` or `.mat` file.

    Args:
        path: The file.
        order: How the matrix's maker flattened images: "CHW" (torch), "HWC" (NumPy, Keras) or
            "CWH" (MATLAB). Our own files record it; any other needs it stated.
        mean_key, matrix_key: The arrays' names in the file.
    """

    statistics = ("mean", "matrix")
    matrix: Tensor

    def __init__(
        self,
        path: str | Path,
        order: Literal["CHW", "HWC", "CWH"] | None = None,
        *,
        mean_key: str = "mean",
        matrix_key: str = "matrix",
    ) -> None:
        super().__init__()
        check_choice("order", order, (None, "CHW", "HWC", "CWH"))
        self.path, self.order, self.keys = Path(path), order, (mean_key, matrix_key)

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        """Read the file. The images only show whether they are the kind that it was made for."""
        batches, affine = images.read()
        first = affine(next(batches))
        shape, normalized = first.shape[1:], bool((first < 0).float().mean() > 0.2)
        stored = read_matrix_file(self.path, *self.keys)
        after_contrast = "ContrastNormalize" in (stored.applies_to or "")
        if (after_contrast and not normalized) or (stored.applies_to == PIXELS and normalized):
            raise ValueError(
                f"{self.path} must get {stored.applies_to}: change the steps before it."
            )
        order = stored.order or self.order
        if order is None:
            raise ValueError(
                f"{self.path} doesn't say how its images were flattened, and a wrong guess would "
                "silently cost accuracy. Pass order='CHW' (torch), 'HWC' (NumPy, Keras) or "
                "'CWH' (MATLAB)."
            )
        if self.order not in (None, order):
            raise ValueError(f"order is {self.order!r}, but {self.path} records {order!r}.")
        mean, matrix = torch.tensor(stored.mean).squeeze(), torch.tensor(stored.matrix)
        if mean.ndim > 1:
            raise ValueError(
                f"{self.path}: the mean has shape {stored.mean.shape}, which leaves its order "
                "open. Save it flattened, as the matrix's rows are."
            )
        mean = mean.flatten()
        if len(mean) != shape.numel() or stored.shape not in (None, tuple(shape)):
            made_for = f"shape {stored.shape}" if stored.shape else f"{len(mean)} values"
            raise ValueError(f"{self.path} is for images of {made_for}, not {tuple(shape)}.")
        # Where each of our pixels stands in the maker's rows.
        theirs = torch.arange(len(mean)).view([shape["CHW".index(axis)] for axis in order])
        place = theirs.permute([order.index(axis) for axis in "CHW"]).flatten()
        matrix = matrix[place][:, place] if matrix.shape[1] == len(mean) else matrix[place]
        return {"mean": mean[place].view(shape), "matrix": matrix}

    def forward(self, images: Tensor) -> Tensor:
        if not self.mean.numel():
            self.fit(images[None] if images.ndim == 3 else images)
            self.mark_as_fitted_by_datamodule()
        return super().forward(images)

    def output_size(self) -> int:
        return self.matrix.shape[1]

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        matrix = Flattened(Linear(self.matrix.T.to(device, dtype)), self.output_shape)
        return Product(Affine.of(device, dtype, centre=self.mean), matrix, dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        matrix = Linear(torch.linalg.pinv(self.matrix).T.to(device, dtype))
        return InverseProduct(
            Flattened(matrix, tuple(self.mean.shape)), self.mean.to(device, dtype)
        )

    def extra_repr(self) -> str:
        return f"{self.path.name!r}, order={self.order!r}"
