"""ZCA as a convolution, for images of any size."""

import math
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.affine import Affine, Product
from ..ops.blocks import in_blocks, is_captured
from ..ops.matmul import full_precision
from ..ops.symmetric import eigh
from .base import Operator, Shape, Statistics
from .decomposition import MAX_VALUES, spectrum_statistics
from .moments import moments
from .spectral import FitOn, SpectralStep
from .training_images import TrainingImages


def _side_by_side(filters: Tensor, count: int) -> Tensor:
    """Wider filters, whose output channels are those of `count` neighbouring pixels."""
    return torch.cat([F.pad(filters, [shift, count - 1 - shift]) for shift in range(count)])


def _convolve(filters: dict[int, Tensor], images: Tensor) -> Tensor:
    """Kernels work on 16 channels at once and images have 3, so make up to 4 pixels in one go."""
    padded = F.pad(images, [filters[1].shape[-1] // 2] * 4, mode="reflect")
    padded = padded.contiguous(memory_format=torch.channels_last)  # the other is far slower
    if is_captured():
        return F.conv2d(padded, filters[1])
    _, channels, height, width = images.shape
    count = math.gcd(width, max(filters))
    pixels = F.conv2d(padded, filters[count], stride=(1, count)).permute(0, 2, 3, 1)
    return pixels.reshape(-1, height, width, channels).permute(0, 3, 1, 2)


def _cosines(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """The frequencies of a reflected line of pixels, the transform to them, and the one back."""
    frequencies = torch.linspace(0, torch.pi, side, dtype=torch.float64)
    back = torch.cos(torch.arange(side)[:, None] * frequencies)
    weights = torch.ones(side, dtype=torch.float64)
    weights[1:-1] = 2  # the reflection repeats all but the ends
    return frequencies, weights[:, None] * back * weights / weights.sum(), back


class PatchZCA(SpectralStep):
    """Gives each pixel the value that it has in the ZCA-whitened patch around it.

    It is fitted on the `size` × `size` tiles of the images and their mirrors in both axes, about
    each channel's mean. Borders are reflected. The other arguments are those of `ZCA`.
    """

    any_size = True
    settings = ("eps", "relative", "fit_on", "size")

    def __init__(
        self,
        eps: float = 0.1,
        *,
        size: int = 5,
        relative: bool = True,
        fit_on: FitOn = "augmented",
    ) -> None:
        super().__init__(eps, relative, False, fit_on)
        self.size = size
        self.check_settings()

    def check_settings(self) -> None:
        super().check_settings()
        if self.eps == "auto":
            raise ValueError(
                'PatchZCA has no eps="auto": each image gives many patches, so 0.1 suits few '
                "images too. Give a number."
            )
        if type(self.size) is not int or self.size < 1 or self.size % 2 == 0:
            raise ValueError(f"size must be an odd positive integer, got {self.size!r}.")

    def cache_key(self, images: TrainingImages) -> object:
        return "patches", self.size

    def compute_statistics(self, images: TrainingImages) -> Statistics:
        batches, affine = images.read()
        measured = moments(map(self._tiles, batches), affine, "channel")
        # Symmetric filters map a reflected image to a reflected one, which `inverse` relies on.
        shape, size = measured.centre.shape, measured.centre.numel()
        covariance = measured.blocks[0].view(*shape, *shape)
        for axes in ([1, 4], [2, 5]):
            covariance = (covariance + covariance.flip(axes)) / 2
        spectrum = eigh(covariance.reshape(size, size))
        return spectrum_statistics(measured.centre[:, :1, :1], [spectrum], images.count)

    def _tiles(self, images: Tensor) -> Tensor:
        self._check_sides(tuple(images.shape[1:]), self.size)
        if (values := images.shape[1] * self.size**2) > MAX_VALUES:
            raise ValueError(
                f"Patches have {values:,} values, which is past the limit of {MAX_VALUES:,}. "
                "Use a smaller size."
            )
        # Gathering by the tiles' pixel numbers is five times as fast as copying the tiles.
        numbers = torch.arange(images[0].numel(), device=images.device).view(images.shape[1:])
        tiles = numbers.unfold(1, self.size, self.size).unfold(2, self.size, self.size)
        order = tiles.permute(1, 2, 0, 3, 4).flatten().expand(len(images), -1)
        return images.flatten(1).gather(1, order).view(-1, images.shape[1], self.size, self.size)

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

    def forward_map(self, device: torch.device, dtype: torch.dtype) -> Product:
        working = self.working_dtype(device, dtype)
        filters = self.filters().to(device, working)
        convolution = partial(_convolve, {n: _side_by_side(filters, n) for n in (1, 2, 4)})
        centring = Affine.of(device, working, centre=self.mean)
        return Product(centring, convolution, dtype, blockwise=True)

    def inverse_map(self, device: torch.device, dtype: torch.dtype) -> Operator:
        """In a basis of cosines, the convolution is a C × C product at each frequency."""
        solver = device, self.working_dtype(device, dtype)
        filters, mean = self.filters().cpu(), self.mean.to(*solver)
        offsets = torch.arange(filters.shape[-1]) - filters.shape[-1] // 2

        @cache
        @torch.inference_mode(False)
        def matrices(height: int, width: int) -> list[Tensor]:
            frequencies, there, back = zip(_cosines(height), _cosines(width), strict=True)
            waves = [torch.cos(axis[:, None] * offsets) for axis in frequencies]
            response = torch.einsum("oiyx,hy,wx->hwoi", filters, *waves)
            undo = torch.linalg.pinv(response, atol=1e-7 * float(response.abs().max()))
            return [m.to(*solver).contiguous() for m in (undo.permute(2, 3, 0, 1), *there, *back)]

        def deconvolve(images: Tensor, rows: slice) -> Tensor:
            undo, down, across, down_back, across_back = matrices(*images.shape[2:])
            with full_precision(device):
                spectrum = (undo * (down @ images.to(*solver) @ across.T)[:, None]).sum(2)
                return (down_back @ spectrum @ across_back.T + mean).to(dtype)

        return partial(in_blocks, deconvolve)
