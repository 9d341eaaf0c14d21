import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from helpers import python

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, sources


@pytest.mark.parametrize("step", [ZCA, PCA])
def test_images_past_the_limit_are_refused_and_patch_zca_takes_them(step):
    images = torch.randint(256, (4, 3, 224, 224), dtype=torch.uint8)
    source = sources.Arrays((images, [0, 1, 0, 1]))
    with pytest.raises(ValueError, match=r"12,289 images of 150,528 values.*12,288.*GB.*PatchZCA"):
        step().fit(images[:1].expand(12_289, -1, -1, -1))
    assert ImageDataModule(source, preprocess=[PatchZCA()], val_size=0).shape == (3, 224, 224)


def test_a_fit_past_the_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    for count, needs in ((20_000, r"6\.0"), (4000, r"1\.8")):
        with pytest.raises(ValueError, match=rf"past the free memory.*needs {needs} GB.*PatchZCA"):
            ZCA().fit(torch.zeros(1, 3, 64, 64).expand(count, -1, -1, -1))


CAPPED = """
import resource, sys, psutil
from whitelight.datamodules import ZCA, ImageDataModule, Standardize, sources
from torchvision.transforms import v2
room = psutil.Process().memory_info().data + int(float(sys.argv[2]))
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="RLIMIT_DATA caps all allocations only on Linux"
)
def test_the_fit_needs_under_a_gigabyte_beside_memory_mapped_images(tmp_path):
    """Ten times CIFAR-10: 1.5 GB in a sparse file, with a black mean that would overflow int32."""
    images = np.lib.format.open_memmap(
        tmp_path / "x_train.npy", "w+", np.uint8, (500_000, 3, 32, 32)
    )
    images[:1000] = 255
    images.flush()
    np.save(tmp_path / "y_train.npy", np.arange(500_000) % 2)
    fit = """
zca = ZCA(mirror=True)
ImageDataModule(sources.Arrays(path=sys.argv[1]), preprocess=[zca], val_size=0).setup()
print(zca.mean.max().item(), zca.eigenvalues.max().item())
"""
    mean, largest = map(float, python(CAPPED + fit, tmp_path, 1e9).stdout.split())
    assert (mean, largest) == pytest.approx((0.002, 3072 * 0.002 * 0.998), rel=1e-9)


@pytest.mark.skipif(
    sys.platform != "linux", reason="RLIMIT_DATA caps all allocations only on Linux"
)
def test_oversized_input_is_refused_under_a_memory_cap(tmp_path):
    refusals = """
import numpy as np, torch, pytest, pathlib
root = pathlib.Path(sys.argv[1])
with (root / "x_train.npy").open("wb") as file:
    header = {"descr": "u1", "fortran_order": False, "shape": (10**6, 99, 99)}
    np.lib.format.write_array_header_1_0(file, header)
np.save(root / "y_train.npy", [0, 1])
for name in "ab":
    (root / name).mkdir()
    (root / name / "1.ppm").write_bytes(b"P6 9000 9000 255 ")
with pytest.raises(ValueError, match="x_train.npy"):
    sources.Arrays(path=root).load()
with pytest.raises(ValueError, match="past the limit"):
    sources.Folder(root, size=8).load()
for side in (64, 65):
    with pytest.raises(ValueError, match="PatchZCA"):
        ZCA().fit(torch.zeros(1, 3, side, side).expand(2000, -1, -1, -1))
"""
    python(CAPPED + refusals, tmp_path, 2e8)
