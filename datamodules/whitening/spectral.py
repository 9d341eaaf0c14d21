"""What ZCA, PCA and PatchZCA share: a covariance's spectrum, and a gain for each direction."""

import logging
import math
from typing import ClassVar, Literal

import torch
from torch import Tensor

from ..ops.arguments import check_choice
from .base import Statistics
from .epsilon import DEFAULT_EPS, automatic_eps
from .linear_step import LinearStep

# At eps=0, directions with less than this share of the largest variance are dropped.
RANK_TOLERANCE = 1e-10
# A map that amplifies rounding errors more than this needs float64 to stay within 1e-4.
MAX_FLOAT32_AMPLIFICATION = 50

Eps = float | Literal["auto"]
FitOn = Literal["augmented", "clean"]

log = logging.getLogger("whitelight")


class SpectralStep(LinearStep):
    """Scales each principal direction by (λ + ε)^−½.

    Attributes:
        eigenvalues: All of them (D,), largest first. With mirror halves, the even half's and then
            the odd half's.
        eigenvectors: As columns, for the whole image or the even half. A fit on fewer images than
            values has none for the eigenvalue 0.
        odd_eigenvectors: Empty unless the fit is in mirror halves.
        epsilon: The absolute ε.
    """

    statistics: ClassVar[tuple[str, ...]] = (
        *("mean", "eigenvalues", "eigenvectors", "odd_eigenvectors", "epsilon"),
    )
    eigenvalues: Tensor
    eigenvectors: Tensor
    odd_eigenvectors: Tensor
    epsilon: Tensor

    def __init__(self, eps: Eps, relative: bool, unbiased: bool, fit_on: FitOn) -> None:
        super().__init__()
        self.eps = float(eps) if type(eps) is int or isinstance(eps, float) else eps
        self.relative, self.unbiased, self.fit_on = relative, unbiased, fit_on

    def check_settings(self) -> None:
        is_number = isinstance(self.eps, int | float) and not isinstance(self.eps, bool)
        if not (0 <= float(self.eps) < math.inf if is_number else self.eps == "auto"):
            raise ValueError(f'eps must be "auto" or a number, 0 or more, got {self.eps!r}.')
        check_choice("relative", self.relative, (True, False))
        check_choice("unbiased", self.unbiased, (True, False))
        check_choice("fit_on", self.fit_on, ("augmented", "clean"))

    def finish_fit(self, computed: Statistics) -> None:
        count, eigenvalues = computed["count"], computed["eigenvalues"]
        if self.unbiased:
            if count < 2:
                raise ValueError("unbiased=True needs at least two images.")
            eigenvalues = eigenvalues * count / (count - 1)
        eps, unit, reason = self.eps, float(eigenvalues.mean()) if self.relative else 1.0, ""
        if eps == "auto":
            distinct = int(computed["distinct"])
            eps = automatic_eps(self.kept(eigenvalues), unit, distinct)
            if eps > DEFAULT_EPS:
                reason = f", raised from {DEFAULT_EPS} for {distinct:,} distinct images"
        epsilon = count.new_tensor(eps * unit)
        super().finish_fit({**computed, "eigenvalues": eigenvalues, "epsilon": epsilon})
        log.info("%s uses %s%s", type(self).__name__, self._describe_epsilon(), reason)

    def kept(self, values: Tensor) -> Tensor:
        """Of a value for each direction, those for the directions that reach the output."""
        return values

    @property
    def eps_in_use(self) -> float:
        """The fit's `eps` as a number."""
        self.check_fitted()
        unit = float(self.eigenvalues.mean()) if self.relative else 1
        return float(f"{float(self.epsilon) / unit:.12g}") if unit else 0.0

    def gains(self, *, inverse: bool = False) -> Tensor:
        variances = self.eigenvalues + self.epsilon
        floor = 0 if self.epsilon > 0 else RANK_TOLERANCE * variances.max()
        return torch.where(variances > floor, variances ** (0.5 if inverse else -0.5), 0)

    def amplifies_rounding(self) -> bool:
        # Rounding errors spread evenly over all directions, and the images' variance does not.
        squares = self.gains().square()
        noise = squares.mean() * self.eigenvalues.mean()
        signal = (squares * self.eigenvalues).mean()
        return bool(noise > MAX_FLOAT32_AMPLIFICATION**2 * signal)

    def _describe_epsilon(self) -> str:
        return f"eps={self.eps_in_use:g} (ε = {float(self.epsilon):.3g})"

    def extra_repr(self) -> str:
        in_use = f"; uses {self._describe_epsilon()}" if self.is_ready else ""
        return super().extra_repr() + in_use
