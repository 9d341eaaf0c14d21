"""Steps in which each image takes one of several ways."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..draws import send


def by_share(
    images: Tensor, ways: np.ndarray, work: Callable[[int, Tensor, np.ndarray], Tensor]
) -> Tensor:
    """Call `work(way, images, rows)` on the images that take each way, and restore their order."""
    shares = {way: np.flatnonzero(ways == way) for way in range(int(ways.max(initial=0)) + 1)}
    order = np.concatenate(list(shares.values()))
    there, back = send(np.stack([order, order.argsort()]), images.device, torch.int64)
    places = there.split([len(rows) for rows in shares.values()])
    done = [
        work(way, images.index_select(0, places[way]), rows)
        for way, rows in shares.items()
        if len(rows) or not len(images)
    ]
    # Selecting whole rows copies them in blocks, where assigning to them goes value by value.
    return torch.cat(done).index_select(0, back)
