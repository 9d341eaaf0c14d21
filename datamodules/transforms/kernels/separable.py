"""Separable filters: each output row or column is a weighted sum of a few of the input's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.blocks import is_captured

# For each image and output row or column: which of the input's it sums (int32), and their weights.
# Both are (N, outputs, taps). The places may also be (1, outputs, taps), for all images alike.
Taps = tuple[Tensor, Tensor]


def _transposed(matrices: Tensor) -> Tensor:
    """`matrices.mT.contiguous()`, through an operator that a CPU runs two to six times as fast."""
    if not matrices.is_cpu or matrices.requires_grad or is_captured():
        return matrices.mT.contiguous()
    count, rows, columns = matrices.shape
    one_pixel = matrices.reshape(count, 1, 1, rows * columns).permute(0, 3, 1, 2)
    return F.native_channel_shuffle(one_pixel, rows).view(count, columns, rows)


def filter_down(images: Tensor, taps: Taps) -> Tensor:
    """(N, C, H, W) to floats (N, C, outputs, W)."""
    (count, channels, height, width), (places, weights) = images.shape, taps
    end, size = count * channels * height, places.shape[2]
    first_rows = torch.arange(0, end, height, dtype=torch.int32, device=images.device)
    rows = first_rows.view(count, channels, 1) + places.flatten(1)[:, None]
    weights = weights.flatten(1)[:, None].expand_as(rows).reshape(-1, size)
    values = images.reshape(-1, width).float()
    sums = F.embedding_bag(rows.view(-1, size), values, mode="sum", per_sample_weights=weights)
    return sums.view(count, channels, -1, width)


def filter_across(images: Tensor, taps: Taps) -> Tensor:
    """(N, C, H, W) to floats (N, C, H, outputs). uint8 is transposed as it is, which is faster."""
    columns = filter_down(_transposed(images.flatten(1, 2))[:, None], taps)
    return _transposed(columns[:, 0]).view(*images.shape[:3], -1)
