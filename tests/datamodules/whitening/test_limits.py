import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import second_device
import torch
from forking import CONTEXT

from whitelight.datamodules import PCA, ZCA, ImageDataModule, PatchZCA, sources
from whitelight.datamodules.whitening import decomposition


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


def test_a_fit_is_refused_where_its_device_has_no_room(monkeypatch):
    images = torch.rand(20, 3, 8, 8)
    monkeypatch.setattr(decomposition, "free_memory", lambda on: 10**9 if on.type == "cpu" else 999)
    ZCA().fit(images)
    with pytest.raises(ValueError, match=r"past the free memory of second:0.*PatchZCA"):
        ZCA().fit(images.to(second_device.DEVICE))


def allow_memory(more):
    room = psutil.Process().memory_info().data + more
    resource.setrlimit(resource.RLIMIT_DATA, (room, room))


def in_a_process(function, *arguments):
    """So that the cap on memory binds no other test."""
    if sys.platform != "linux":
        pytest.skip("RLIMIT_DATA caps all allocations only on Linux")
    with ProcessPoolExecutor(1, CONTEXT) as pool:
        return pool.submit(function, *arguments).result()


def fit_under_a_cap(folder):
    torch.set_num_threads(min(2, torch.get_num_threads()))  # each has a stack, which counts
    ZCA().fit(torch.rand(9, 1, 2, 2))  # loads BLAS, whose buffers count too
    allow_memory(500_000_000)
    zca = ZCA(mirror=True)
    ImageDataModule(sources.Arrays(path=folder), preprocess=[zca], val_size=0).setup()
    return zca.mean.max().item(), zca.eigenvalues.max().item()


@pytest.mark.slow
def test_a_fit_needs_less_memory_than_its_memory_mapped_images(tmp_path):
    """576 MB in a sparse file, with a black mean whose sums would overflow int32."""
    shape = 1_000_000, 1, 24, 24
    images = np.lib.format.open_memmap(tmp_path / "x_train.npy", "w+", np.uint8, shape)
    images[:2000] = 255
    images.flush()
    np.save(tmp_path / "y_train.npy", np.arange(len(images)) % 2)
    expected = 0.002, 24 * 24 * 0.002 * 0.998
    assert in_a_process(fit_under_a_cap, tmp_path) == pytest.approx(expected, rel=1e-9)


def refuse_under_a_cap(folder):
    allow_memory(200_000_000)
    with pytest.raises(ValueError, match=r"x_train\.npy"):
        sources.Arrays(path=folder).load()
    with pytest.raises(ValueError, match="past the limit"):
        sources.Folder(folder, size=8).load()
    for side in (64, 65):
        with pytest.raises(ValueError, match="PatchZCA"):
            ZCA().fit(torch.zeros(1, 3, side, side).expand(2000, -1, -1, -1))


def test_oversized_input_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "x_train.npy").open("wb") as file:
        header = {"descr": "u1", "fortran_order": False, "shape": (10**6, 99, 99)}
        np.lib.format.write_array_header_1_0(file, header)
    np.save(tmp_path / "y_train.npy", [0, 1])
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.ppm").write_bytes(b"P6 9000 9000 255 ")
    in_a_process(refuse_under_a_cap, tmp_path)
