"""ZCA as a convolution, for images of any size."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..fastmath import has_float64
from ..linear import Affine, Product
from .base import Operator, Shape, Statistics
from .moments import moments
from .spectral import SpectralStep, centre_for, centre_on, decompose, within_limits


def _convolve(filters: Tensor, images: Tensor) -> Tensor:
    padded = F.pad(images, [filters.shape[-1] // 2] * 4, mode="reflect")
    # In the other format, oneDNN pads the few channels to 16, and takes up to ten times as long.
    return F.conv2d(padded.contiguous(memory_format=torch.channels_last), filters)


class PatchZCA(SpectralStep):
    """Gives each pixel the value that it has in the ZCA-whitened patch around it.

    It is fitted on the `size` × `size` tiles of the images and their mirrors in both axes, about
    each channel's mean. Borders are reflected. The other arguments are those of `ZCA`.
    """

    any_size = True

    def __init__(
        self,
        eps: float = 0.1,
        *,
        size: int = 5,
        relative: bool = True,
        fit_on: Literal["augmented", "clean"] = "augmented",
    ) -> None:
        super().__init__(eps, relative, False, fit_on)
        if type(size) is not int or size < 1 or size % 2 == 0:
            raise ValueError(f"size must be an odd positive integer, got {size!r}.")
        self.size = size

    def measure_key(self, *, flipped: bool) -> object:
        return "patches", self.size

    def measure(self, batches: Iterable[Tensor], affine: Affine, *, flipped: bool) -> Statistics:
        measured = moments(within_limits(map(self._tiles, batches)), affine)
        centre_on(measured, centre_for(measured.mean, "channel"))
        # Symmetric filters map a reflected image to a reflected one, which `inverse` relies on.
        covariance = measured.covariance.view(*measured.mean.shape, *measured.mean.shape)
        for axes in ([1, 4], [2, 5]):
            covariance = (covariance + covariance.flip(axes)) / 2
        covariance = covariance.view_as(measured.covariance)
        return decompose(measured.mean[:, :1, :1], measured.count, covariance)

    def _tiles(self, images: Tensor) -> Tensor:
        self._check_sides(tuple(images.shape[1:]), self.size)
        tiles = images.unfold(2, self.size, self.size).unfold(3, self.size, self.size)
        return tiles.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)

    def _check_sides(self, shape: Shape, least: int) -> None:
        if min(shape[1:]) < least:
            raise ValueError(
                f"PatchZCA(size={self.size}) needs sides of {least} or more, got {shape}."
            )

    def check_shape(self, shape: Shape, *, inverse: bool) -> None:
        super().check_shape(shape, inverse=inverse)
        self._check_sides(shape, self.size // 2 + 1)

    def filters(self) -> Tensor:
        """The convolution's weights (C, C, size, size): the centre pixel's rows of the matrix."""
        channels = len(self.mean)
        size = round((len(self.eigenvalues) / channels) ** 0.5)
        centre = self.eigenvectors.view(channels, size, size, -1)[:, size // 2, size // 2]
        return ((centre * self.gains()) @ self.eigenvectors.T).view(channels, channels, size, size)

    def operator(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        convolution = partial(_convolve, self.filters().to(device, working))
        return Product(Affine.of(device, working, centre=self.mean), convolution, dtype)

    def inverse_operator(self, device: torch.device, dtype: torch.dtype) -> Operator:
        """Reflected into a periodic image, the convolution is a C × C product at each frequency."""
        solver = device if has_float64(device) else torch.device("cpu")
        filters, mean = self.filters().to(solver), self.mean.to(solver)
        offsets = torch.arange(filters.shape[-1], device=solver) - filters.shape[-1] // 2

        @cache
        @torch.inference_mode(False)
        def undo(height: int, width: int) -> Tensor:
            rows = torch.fft.fftfreq(height, dtype=torch.float64, device=solver)
            columns = torch.fft.rfftfreq(width, dtype=torch.float64, device=solver)
            waves = [torch.cos(2 * torch.pi * axis[:, None] * offsets) for axis in (rows, columns)]
            response = torch.einsum("oiyx,hy,wx->hwoi", filters, *waves)
            inverted: Tensor = torch.linalg.pinv(response, atol=1e-7 * float(response.abs().max()))
            return inverted.permute(2, 3, 0, 1).contiguous()

        def deconvolve(images: Tensor) -> Tensor:
            height, width = images.shape[2:]
            padding = [0, max(width - 2, 0), 0, max(height - 2, 0)]
            periodic = F.pad(images.to(solver).double(), padding, mode="reflect")
            spectrum = (undo(*periodic.shape[2:]) * torch.fft.rfft2(periodic)[:, None]).sum(2)
            restored: Tensor = torch.fft.irfft2(spectrum, periodic.shape[2:])
            return (restored[..., :height, :width] + mean).to(device, dtype)

        return deconvolve
