"""A whitening matrix from a file, ours or made elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from ..ops.affine import Affine, Flattened, InverseProduct, Product
from ..ops.arguments import check_choice
from ..ops.matmul import Linear, making_constants
from .base import Operator, Shape, Statistics, check_batch
from .earlier_steps import Described, describe_steps, in_words, same_rescaling, same_steps
from .linear_step import LinearStep
from .low_rank import Factors
from .matrix_files import MatrixFile, read_matrix_file
from .training_images import TrainingImages


class StoredWhitening(LinearStep):
    """(x − mean) @ matrix, read from a `.safetensors`, `.npz` or `.mat` file.

    Args:
        path: The file.
        order: How the matrix's maker flattened images: "CHW" (torch), "HWC" (NumPy, Keras) or
            "CWH" (MATLAB). Our own files record it; any other needs it stated.
        mean_key, matrix_key: The arrays' names in the file.
    """

    # The first four stand in place of a large matrix.
    newer_statistics = ("scale", "vectors", "gains", "rotation", "needs_float64")
    statistics = ("mean", "matrix", *newer_statistics)
    settings = ("path", "order", "keys")
    matrix: Tensor
    scale: Tensor
    vectors: Tensor
    gains: Tensor
    rotation: Tensor
    needs_float64: Tensor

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
        self._recorded: MatrixFile | None = None

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        return self._read(tuple(next(images.read()[0]).shape[1:]), images.earlier)

    def finish_fit(self, computed: Statistics) -> None:
        super().finish_fit(computed)
        self.mark_as_fitted_by_datamodule()  # so that one reads it again, and checks its place

    def _read(self, shape: Shape, earlier: Sequence[object] | None) -> Statistics:
        stored = read_matrix_file(self.path, *self.keys)
        self._recorded = replace(stored, arrays={})
        if earlier is not None:
            self.check_earlier_steps(earlier)
        order = stored.order or self.order
        if order is None:
            raise ValueError(
                f"{self.path} doesn't say how its images were flattened, and a wrong guess would "
                "silently cost accuracy. Pass order='CHW' (torch), 'HWC' (NumPy, Keras) or "
                "'CWH' (MATLAB)."
            )
        if self.order not in (None, order):
            raise ValueError(f"order is {self.order!r}, but {self.path} records {order!r}.")
        arrays = {**stored.arrays, "needs_float64": torch.tensor(stored.needs_float64)}
        mean = arrays["mean"]
        if mean.squeeze().ndim > 1:
            raise ValueError(
                f"{self.path}: the mean has shape {tuple(mean.shape)}, which leaves its order "
                "open. Save it flattened, as the matrix's rows are."
            )
        mean = mean.flatten()
        if len(mean) != math.prod(shape) or stored.shape not in (None, shape):
            made_for = f"shape {stored.shape}" if stored.shape else f"{len(mean)} values"
            raise ValueError(f"{self.path} is for images of {made_for}, not {shape}.")
        if "vectors" in arrays:
            scale, gains = arrays["scale"].reshape(-1, 1, 1), arrays["gains"].flatten()
            return {**arrays, "mean": mean.view(shape), "scale": scale, "gains": gains}
        # Where each of our pixels stands in the maker's rows.
        theirs = torch.arange(len(mean)).view([shape["CHW".index(axis)] for axis in order])
        place = theirs.permute([order.index(axis) for axis in "CHW"]).flatten()
        matrix = arrays["matrix"][place]
        matrix = matrix[:, place] if matrix.shape[1] == len(mean) else matrix
        return {**arrays, "mean": mean[place].view(shape), "matrix": matrix}

    def check_earlier_steps(self, earlier: Sequence[object]) -> None:
        """Refuse to follow other steps in `preprocess` than the file records, once it is read."""
        if self._recorded and (steps := self._recorded.earlier_steps) is not None:
            if not same_steps(steps, found := describe_steps(earlier)):
                raise self._refusal(self._recorded, found)
        else:  # format 1 has only names
            self.check_scale(earlier, from_pixels=True)

    def check_scale(self, earlier: Sequence[object], *, from_pixels: bool) -> None:
        """Refuse to follow any steps that give another scale than the file's, once it is read."""
        if (file := self._recorded) and file.applies_to is not None:
            steps, found = file.earlier_steps or [], describe_steps(earlier)
            if not same_rescaling(file.applies_to, steps, found, from_pixels=from_pixels):
                raise self._refusal(file, found)

    def _refusal(self, file: MatrixFile, found: Described) -> ValueError:
        return ValueError(
            f"{self.path} must get {file.applies_to}: change the steps before it, which give "
            f"{in_words(found)}."
        )

    def _read_once(self, shape: Shape) -> None:
        if self._fitted_by is None:
            with making_constants():
                self.finish_fit(self._read(shape, None))

    def forward(self, images: Tensor) -> Tensor:
        check_batch(images[None] if isinstance(images, Tensor) and images.ndim == 3 else images)
        self._read_once(tuple(map(int, images.shape[-3:])))
        if images.dtype == torch.uint8:  # pixels, whereas floats may have passed any steps
            self.check_earlier_steps([])
            self.check_scale([], from_pixels=True)
        return super().forward(images)

    def on_device(self, shape: Shape, device: torch.device) -> Operator:
        self._read_once(shape)
        return super().on_device(shape, device)

    def factors(self) -> Factors | None:
        return Factors(self.vectors, self.gains, self.rotation) if self.vectors.numel() else None

    def output_size(self) -> int:
        if self.vectors.numel():
            return len(self.gains if self.rotation.numel() else self.vectors)
        return self.matrix.shape[1]

    def amplifies_rounding(self) -> bool:
        return bool(self.needs_float64.any())

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        if factors := self.factors():
            before = Affine.of(device, working, centre=self.mean, scale=self.scale)
            matrix = factors.row_map(device, working, inverse=False)
        else:
            before = Affine.of(device, working, centre=self.mean)
            matrix = Linear(self.matrix.T.to(device, working))
        return Product(before, Flattened(matrix, self.output_shape), dtype)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        working = self.working_dtype(device, dtype)
        shape, mean = tuple(self.mean.shape), self.mean.to(device, working)
        if factors := self.factors():
            scaled = Flattened(factors.row_map(device, working, inverse=True), shape)
            scale = self.scale.to(device, working)
            return InverseProduct(lambda images: scaled(images) / scale, mean, dtype)
        matrix = Linear(torch.linalg.pinv(self.matrix.cpu()).T.to(device, working))
        return InverseProduct(Flattened(matrix, shape), mean, dtype)

    def extra_repr(self) -> str:
        return f"{self.path.name!r}, order={self.order!r}"


def check_stored_scales(steps: Sequence[object], *, from_pixels: bool) -> None:
    """`check_scale` for each `StoredWhitening` among steps that run one after another."""
    for place, step in enumerate(steps):
        if isinstance(step, StoredWhitening):
            step.check_scale(steps[:place], from_pixels=from_pixels)
