"""A user's own `Kernel`."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .builder import Builder, name_of
from .contract import Drawn, Kernel, as_tuple
from .registry import adapts


@dataclass(eq=False)
class CheckedKernel(Kernel):
    """Calls only its `draw` and `apply`, and assumes nothing else about it."""

    kernel: Kernel
    blockwise = portable = keeps_scale = False

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        arrays = as_tuple(self.kernel.draw(rng, count))
        if not all(isinstance(a, np.ndarray) and a.shape[:1] == (count,) for a in arrays):
            raise ValueError(
                f"{name_of(self.kernel)}.draw must return NumPy arrays with a row for each image."
            )
        return arrays

    def apply(self, images: Tensor, *parameters: Tensor) -> Tensor:
        result = self.kernel.apply(images, *parameters)
        if not (isinstance(result, Tensor) and result.ndim == 4 and result.is_floating_point()):
            raise ValueError(f"{name_of(self.kernel)}.apply must return floats (N, C, H, W).")
        return result.float()


@adapts(Kernel)
def custom_kernel(step: Kernel, builder: Builder) -> None:
    builder.to_floats()
    builder.append(CheckedKernel(step), name_of(step))
