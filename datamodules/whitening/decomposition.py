"""The slow part of a ZCA or PCA fit: the spectrum, by whichever of two matrices is the smaller."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from ..ops.devices import HOST, free_memory
from ..ops.symmetric import eigh
from .base import Statistics
from .epsilon import count_distinct, images_for_default
from .gram import gram_spectra
from .mirror import half_shapes
from .moments import Center, moments
from .training_images import TrainingImages, joined

MAX_VALUES = 64 * 64 * 3  # the side of the largest matrix that we decompose
# Bytes for each entry of a matrix.
EIGH_BYTES = 5 * 8  # in float64: the matrix, its eigenvectors and LAPACK's work space
BASIS_BYTES = 8  # the float64 eigenvectors, which a step keeps
PRODUCT_BYTES = 3 * 4  # in float32: what a product is built from, and its packed weights


def spectrum_key(center: Center, *, mirror: bool) -> object:
    """What `decompose` depends on beside the images, for the cache."""
    return "spectrum and distinct images", center, mirror


def _check_limits(count: int, size: int, device: torch.device, needed: int) -> None:
    """Refuse a fit that is too large, or that needs more bytes on `device` than are free."""
    if min(count, size) > MAX_VALUES:
        limit = f"both past the limit of {MAX_VALUES:,}"
    elif needed > free_memory(device):
        limit = "past the free memory" + ("" if device == HOST else f" of {device}")
    else:
        return
    raise ValueError(
        f"{count:,} images of {size:,} values are {limit}: whitening them whole needs "
        f"{needed / 1e9:,.1f} GB. Use PatchZCA (preprocess=patch_zca), or fit on fewer or "
        "smaller images."
    )


def decompose(images: TrainingImages, center: Center, *, mirror: bool) -> Statistics:
    """The spectrum, from the Gram matrix if there are fewer images than values in a block.

    The decomposition runs on the host. The matrices that whiten will lie on the images' device.
    """
    batches, affine = images.read()
    first = next(batches)
    batches, count, shape = chain([first], batches), images.count, first.shape[1:]
    size, in_halves = shape.numel(), mirror and shape[2] > 1
    block_size = half_shapes(shape)[0].numel() if in_halves else size
    entries = size * min(count, block_size)  # of the eigenvectors
    if not first.is_cpu:
        _check_limits(count, size, first.device, entries * PRODUCT_BYTES)
    if count < block_size:
        kept = first.element_size() + BASIS_BYTES + (PRODUCT_BYTES if first.is_cpu else 0)
        _check_limits(count, size, HOST, entries * kept + count**2 * EIGH_BYTES)
        centre, spectra = gram_spectra(joined(batches, count), affine, center, mirror=in_halves)
    else:
        _check_limits(count, size, HOST, entries * EIGH_BYTES)
        measured = moments(batches, affine, center, mirror=in_halves)
        centre, spectra = measured.centre, list(map(eigh, measured.blocks))
    statistics = spectrum_statistics(centre, spectra, count * (2 if mirror else 1))
    distinct = count_distinct(images.stored(), images_for_default(statistics["eigenvalues"]))
    return {**statistics, "distinct": torch.tensor(distinct)}


def spectrum_statistics(
    centre: Tensor, spectra: Sequence[tuple[Tensor, Tensor]], count: int
) -> Statistics:
    """What the cache keeps, from the (eigenvalues, eigenvectors) of the whole or of each half."""
    values, vectors = zip(*spectra, strict=True)
    return {
        "mean": centre.contiguous(),
        "count": torch.tensor(count, dtype=torch.float64),
        "eigenvalues": torch.cat(values),
        "eigenvectors": vectors[0],
        "odd_eigenvectors": vectors[1] if len(vectors) > 1 else vectors[0].new_empty(0, 0),
    }
