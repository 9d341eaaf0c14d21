"""What ZCA, PCA and PatchZCA share: a covariance's decomposition, and a gain for each direction."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

import torch
from torch import Tensor

from ..ops.arguments import check_choice
from ..ops.devices import free_memory
from ..ops.matmul import eigh, has_float64
from .base import Statistics
from .linear_step import LinearStep
from .moments import Moments

MAX_VALUES = 64 * 64 * 3
# At eps=0, directions with less than this share of the largest variance are dropped.
RANK_TOLERANCE = 1e-10
# A map that amplifies rounding errors more than this needs float64 to stay within 1e-4.
MAX_FLOAT32_AMPLIFICATION = 50

Center = Literal["pixel", "channel", "none"]


def within_limits(batches: Iterable[Tensor]) -> Iterator[Tensor]:
    """Pass the batches on, unless their covariance would be too large to decompose."""
    for number, batch in enumerate(batches):
        size = batch.shape[1:].numel()
        needed = 5 * 8 * size**2  # the covariance, its eigenvectors and LAPACK's work space
        if number == 0 and (size > MAX_VALUES or needed > free_memory()):
            limit = f"the limit of {MAX_VALUES:,}" if size > MAX_VALUES else "the free memory"
            raise ValueError(
                f"Images of shape {tuple(batch.shape[1:])} have {size:,} values, which is past "
                f"{limit}: whitening them whole needs {needed / 1e9:,.1f} GB. "
                "Use PatchZCA (preprocess=patch_zca), or smaller images."
            )
        yield batch


def centre_on(moments: Moments, centre: Tensor) -> None:
    """Make `moments` the second moments about `centre`."""
    offset = (moments.mean - centre).flatten()
    moments.covariance.addr_(offset, offset)
    moments.mean = centre


def centre_for(mean: Tensor, center: Center) -> Tensor:
    if center == "channel":
        return mean.mean((1, 2), keepdim=True).expand_as(mean)
    return mean if center == "pixel" else torch.zeros_like(mean)


def decompose(mean: Tensor, count: int, *blocks: Tensor) -> Statistics:
    """The cached part of a fit, from a covariance or from its even and odd blocks."""
    values, vectors = zip(*map(eigh, blocks), strict=True)
    return {
        "mean": mean.cpu().contiguous(),
        "count": torch.tensor(count, dtype=torch.float64),
        "eigenvalues": torch.cat(values),
        "eigenvectors": vectors[0],
        "odd_eigenvectors": vectors[1] if len(blocks) > 1 else vectors[0].new_empty(0, 0),
    }


class SpectralStep(LinearStep):
    """Scales each principal direction by (λ + ε)^−½."""

    statistics = ("mean", "eigenvalues", "eigenvectors", "odd_eigenvectors", "epsilon")
    eigenvalues: Tensor
    eigenvectors: Tensor
    odd_eigenvectors: Tensor  # empty unless the fit is in mirror halves
    epsilon: Tensor  # the absolute ε

    def __init__(
        self, eps: float, relative: bool, unbiased: bool, fit_on: Literal["augmented", "clean"]
    ) -> None:
        super().__init__()
        if isinstance(eps, bool) or not isinstance(eps, int | float) or not 0 <= eps < math.inf:
            raise ValueError(f"eps must be a number, 0 or more, got {eps!r}.")
        check_choice("relative", relative, (True, False))
        check_choice("unbiased", unbiased, (True, False))
        check_choice("fit_on", fit_on, ("augmented", "clean"))
        self.eps, self.relative, self.unbiased, self.fit_on = float(eps), relative, unbiased, fit_on

    def finish_fit(self, measured: Statistics) -> None:
        statistics = dict(measured)
        count, eigenvalues = statistics.pop("count"), statistics["eigenvalues"]
        if self.unbiased:
            if count < 2:
                raise ValueError("unbiased=True needs at least two images.")
            eigenvalues = eigenvalues * count / (count - 1)
        epsilon = self.eps * (eigenvalues.mean() if self.relative else count.new_ones(()))
        super().finish_fit({**statistics, "eigenvalues": eigenvalues, "epsilon": epsilon})

    def gains(self, *, inverse: bool = False) -> Tensor:
        variances = self.eigenvalues + self.epsilon
        floor = 0 if self.epsilon > 0 else RANK_TOLERANCE * variances.max()
        return torch.where(variances > floor, variances ** (0.5 if inverse else -0.5), 0)

    def working_dtype(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        """`dtype`, or float64 where the gains would blow float32's rounding errors up."""
        squares = self.gains().square()
        noise = squares.mean() * self.eigenvalues.mean()
        signal = (squares * self.eigenvalues).mean()
        touchy = noise > MAX_FLOAT32_AMPLIFICATION**2 * signal
        return torch.float64 if touchy and has_float64(device) else dtype

    def extra_repr(self) -> str:
        settings = {k: v for k, v in vars(self).items() if k[0] != "_" and k != "training"}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())
