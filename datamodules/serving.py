"""A split on its device, with the compiled steps that its batches pass."""

from dataclasses import replace

import torch

from .memory import fits_on
from .recipe import Recipe
from .sources import Data
from .splitting import stratified_split
from .store import Store
from .transforms.chain import Chain, probe_images
from .transforms.draws import Draws
from .transforms.pipeline import finish, start_chain


def place_splits(
    data: Data, val_size: float, device: torch.device, stream: bool | None
) -> dict[str, Store]:
    """Move the splits to the device if they fit, and hold out val unless the source has one."""
    stores = {}
    for name, split in data.splits.items():
        streamed = stream
        if stream is None:
            streamed = (
                split.on_disk if device.type == "cpu" else not fits_on(device, split.images.nbytes)
            )
        home = "cpu" if streamed else device
        rows = torch.arange(len(split.labels))
        stores[name] = Store(
            split.images.to(home), split.labels.to(home), rows, device, bool(streamed)
        )
    if val_size and "val" not in stores:
        kept, held_out = stratified_split(data.splits["train"].labels, val_size)
        stores["val"] = replace(stores["train"], rows=held_out)
        stores["train"].rows = kept
    return stores


def chain_start(store: Store, *, preprocessed: bool) -> Chain:
    chain = start_chain(store.images.shape[1:], store.images.dtype, store.device)
    chain.whitened = preprocessed
    return chain


def in_format(images: torch.Tensor, memory_format: torch.memory_format) -> torch.Tensor:
    """Sets the strides even where an axis of length 1 makes a tensor count as both formats."""
    formatted = torch.empty_like(images, memory_format=memory_format)
    return images if formatted.stride() == images.stride() else formatted.copy_(images)


def _is_deterministic(chain: Chain, store: Store) -> bool:
    probe = probe_images(64, store.images.shape[1:], store.images.dtype).to(store.device)
    rows = torch.arange(len(probe))
    labels = (rows % 2).to(store.device)
    return torch.equal(*(chain(probe, Draws([seed], labels, rows)) for seed in (0, 1)))


@torch.inference_mode(False)
@torch.no_grad()
def compile_route(
    recipe: Recipe, store: Store, start: Chain, *, augmented: bool
) -> tuple[Store, Chain]:
    """The images to draw batches from, and the steps still to run on them.

    When whitening comes first, it runs here, once for the whole split, if the result fits.
    """
    first, second = recipe.lists(augmented=augmented)
    if not recipe.augment_first and augmented and first and not store.streamed:
        whitening = finish(start.branch(), first)
        size = len(store) * whitening.sample[0].nbytes
        if (
            whitening.whitened
            and fits_on(store.device, size)
            and _is_deterministic(whitening, store)
        ):
            store = store.mapped(lambda images: whitening(images, Draws([0])), whitening.shape)
            return store, finish(whitening.branch(), second)
    return store, finish(start.branch(), first, second)
