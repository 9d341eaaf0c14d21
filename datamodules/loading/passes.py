"""Making batches. On an accelerator one pass makes many, and each batch is a slice of it."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from ..ops.devices import in_format, to_device, upload
from ..transforms.kernels.contract import join
from .read_ahead import streamed_images, transformed_images
from .routes import Batch, BatchPlan, Route

# Constants, not a share of the free memory, so that a resumed run makes the same passes.
VALUES_PER_PASS = 2**24
BATCHES_PER_PASS = 64


def batches_per_pass(route: Route, batch_size: int) -> int:
    if route.images.device.type == "cpu":  # which has no launches to save, and a cache to stay in
        return 1
    values = batch_size * sum(view.most_values for view in route.views)
    return min(max(VALUES_PER_PASS // values, 1), BATCHES_PER_PASS)


@torch.inference_mode(False)
@torch.no_grad()
def make_pass(
    route: Route,
    plans: Sequence[BatchPlan],
    from_host: list[Tensor] | None,
    memory_format: torch.memory_format | None,
) -> list[Batch]:
    """`from_host` holds each view's images, or one tensor for all; None if the device has them."""
    device, positions = route.images.device, np.concatenate([plan.positions for plan in plans])
    rows = route.split.rows[positions]
    arrays = route.image_rows[positions], rows, route.split.split.labels.numpy()[rows]
    image_rows, source_rows, labels = upload(arrays, device)
    if from_host is None:
        inputs = [route.images.on_device.index_select(0, image_rows)]
    else:
        inputs = [to_device(images, device) for images in from_host]

    views, sizes = [], [len(plan.positions) for plan in plans]
    for view, (on_host, on_device) in enumerate(route.halves):
        drawn = join([route.draw(plan, view)[len(on_host.stages) :] for plan in plans])
        images, labels = on_device.apply(inputs[view % len(inputs)], labels, drawn)
        if any(images is other for other in inputs) and len(route.views) > 1:
            images = images.clone()  # so that changing one view never changes another
        views.append(images if memory_format is None else in_format(images, memory_format))
    sliced = zip(*(tensor.split(sizes) for tensor in (labels, source_rows, *views)), strict=True)
    return [Batch(own_views, own_labels, own_rows) for own_labels, own_rows, *own_views in sliced]


def make_batches(
    route: Route,
    plans: Sequence[BatchPlan],
    *,
    first: int = 0,
    memory_format: torch.memory_format | None = None,
    workers: int | None = None,
) -> Iterator[Batch]:
    """The batches from number `first` on.

    A pass always covers the same numbers, so that a resumed run repeats its arithmetic exactly.
    """
    size = batches_per_pass(route, len(plans[0].positions))
    skipped = first % size
    passes = [plans[start : start + size] for start in range(first - skipped, len(plans), size)]
    from_host: Iterator[list[Tensor] | None] = repeat(None)
    if any(on_host.stages for on_host, _ in route.halves):
        from_host = transformed_images(route, passes, workers)
    elif route.images.streamed:
        from_host = streamed_images(route, passes)
    for plans_of_pass, images in zip(passes, from_host, strict=False):
        yield from make_pass(route, plans_of_pass, images, memory_format)[skipped:]
        skipped = 0
