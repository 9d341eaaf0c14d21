"""The commands' work as short scripts with torch and kornia: `python by_hand.py NAME ARGUMENT…`."""
# Each script imports only what it uses.
# ruff: noqa: PLC0415

import sys
from pathlib import Path

import numpy as np
import torch


def read_cifar(root: str | Path) -> list[torch.Tensor]:
    """The training images, and the test images."""
    files = sorted(Path(root).rglob("*_batch*.bin"))
    parts = [np.fromfile(file, np.uint8).reshape(-1, 3073)[:, 1:] for file in files]
    splits = np.concatenate(parts[:5]), parts[5].copy()
    return [torch.from_numpy(split).view(-1, 3, 32, 32) for split in splits]


def fit(root: str) -> None:
    """Fit with scikit-learn, the fastest peer, and keep the matrix for the scripts below."""
    from sklearn.decomposition import PCA

    pca = PCA(svd_solver="covariance_eigh").fit(
        read_cifar(root)[0].flatten(1).numpy() / np.float32(255)
    )
    gains = (pca.explained_variance_ + 0.1 * pca.explained_variance_.mean()) ** -0.5
    np.savez("by_hand.npz", mean=pca.mean_, matrix=pca.components_.T * gains @ pca.components_)


def _whiten(images: torch.Tensor, statistics: dict[str, torch.Tensor]) -> torch.Tensor:
    return ((images.flatten(1) - statistics["mean"]) @ statistics["matrix"]).view(images.shape)


def _statistics() -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in np.load("by_hand.npz").items()}


def first_batch(root: str) -> None:
    import kornia.augmentation as K
    import lightning  # noqa: F401

    augment = torch.nn.Sequential(K.RandomHorizontalFlip(), K.RandomCrop((32, 32), 4))
    _whiten(augment(read_cifar(root)[0][:256] / 255), _statistics())


def fit_and_first_batch(root: str) -> None:
    fit(root)
    first_batch(root)


def export_data(root: str) -> None:
    statistics = _statistics()
    np.savez("by_hand_data.npz", *(_whiten(split / 255, statistics) for split in read_cifar(root)))


def predict(model: str, *paths: str) -> None:
    from PIL import Image

    network = torch.export.load(model).module()
    images = torch.from_numpy(np.stack([Image.open(path).convert("RGB") for path in paths]))
    with torch.inference_mode():
        for batch in images.permute(0, 3, 1, 2).contiguous().split(256):
            print(network(batch).softmax(1).max(1))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
