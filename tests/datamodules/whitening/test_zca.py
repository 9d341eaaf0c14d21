import itertools

import numpy as np
import pytest
import torch
from helpers import error, pictures, reference_standardize, reference_zca, unit
from hypothesis import given
from hypothesis import strategies as st

from whitelight.datamodules import PCA, ZCA, PatchZCA, Pipeline, Standardize
from whitelight.datamodules.ops import blocks, matmul
from whitelight.datamodules.ops.affine import Affine
from whitelight.datamodules.ops.matmul import full_precision
from whitelight.datamodules.whitening.moments import moments

SHAPES = [(3, 8, 8), (1, 7, 9), (3, 5, 12), (2, 6, 1)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("count", [20, 900])
def test_matches_float64(shape, mirror, count, device):
    fitted, other = pictures(count, shape), pictures(30, shape, seed=1)
    layouts = [torch.contiguous_format, torch.channels_last]
    for eps, layout, images in itertools.product([1e-5, 1e-3, 0.1, 1], layouts, [fitted, other]):
        zca = ZCA(eps, mirror=mirror).fit(fitted.to(device, memory_format=layout))
        with torch.autocast(device.type):
            whitened = zca((images / 255).to(device, memory_format=layout))
        assert whitened.dtype == torch.float32
        assert error(whitened, reference_zca(unit(fitted), unit(images), eps, mirror=mirror)) < 1e-4


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 6), st.integers(2, 7)),
    count=st.integers(2, 300),
    eps=st.floats(1e-5, 1),
    options=st.fixed_dictionaries(dict.fromkeys(["relative", "unbiased", "mirror"], st.booleans())),
    dtype=st.sampled_from([torch.uint8, torch.float32, torch.float64]),
)
def test_any_shape_dtype_and_options(shape, count, eps, options, dtype):
    pixels = pictures(count, shape)
    images = pixels if dtype == torch.uint8 else pixels.to(dtype) / 255
    expected = reference_zca(unit(pixels), unit(pixels), eps, **options)
    assert error(ZCA(eps, **options).fit(images)(images), expected) < 1e-4


def test_whitened_covariance_is_the_identity():
    images = pictures(2000)
    rows = ZCA(0).fit(images)(images).flatten(1).double()
    assert error(rows.T @ rows / len(rows), torch.eye(192)) < 1e-4


def test_faint_images_on_a_bright_ground_lose_nothing():
    images = pictures(500) // 64 + 250
    assert (
        error(ZCA(1e-5).fit(images)(images), reference_zca(unit(images), unit(images), 1e-5)) < 1e-4
    )


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("operators", [[], ["packed"], ["packed", "int8"]], ids=str)
def test_each_processors_path_matches_float64(operators, mirror, monkeypatch):
    if operators and not matmul.ONEDNN:
        pytest.skip("this processor has only the plain path")
    monkeypatch.setattr(matmul, "ONEDNN", "packed" in operators)
    # Without VNNI the 8-bit product is slow, but there.
    monkeypatch.setattr(matmul, "_has_exact_vnni", lambda: "int8" in operators)
    images = pictures(700, (3, 12, 13))
    with torch.profiler.profile() as profile:
        step = ZCA(1e-3, mirror=mirror).fit(images)
        whitened = step(images)
    ran = {event.name for event in profile.events()}
    private = {"packed": "mkldnn::_linear_pointwise", "int8": "aten::_int_mm"}
    assert [name for name in private if private[name] in ran] == operators

    fitted = np.concatenate([unit(images), unit(images.flip(3))]) if mirror else unit(images)
    exact = np.linalg.eigvalsh(np.cov(fitted.reshape(len(fitted), -1).T, bias=True))
    assert error(step.eigenvalues.sort().values, exact) < 1e-13  # the sums are exact on each
    assert error(whitened, reference_zca(unit(images), unit(images), 1e-3, mirror=mirror)) < 1e-5


def test_integer_sums_do_not_overflow():
    images = torch.zeros(600_000, 1, 1, 2, dtype=torch.uint8)
    images[::3] = 255
    measured = moments([images], Affine.of(images.device))
    assert measured.centre.flatten().tolist() == [85, 85]
    assert error(measured.blocks[0], np.full((2, 2), 255**2 * 2 / 9)) < 1e-14


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_the_users_matmul_precision_is_ignored(needs_gradient, device):
    images = pictures(500)
    floats = (images / 255).to(device).requires_grad_(needs_gradient)
    with full_precision(device):  # only to put torch's settings back afterwards
        torch.set_float32_matmul_precision("medium")
        whitened = ZCA(1e-3).fit(images.to(device))(floats)
    assert error(whitened, reference_zca(unit(images), unit(images), 1e-3)) < 1e-5


def test_standardize_matches_float64():
    images = pictures(300)
    assert (
        error(Standardize().fit(images)(images), reference_standardize(unit(images), unit(images)))
        < 1e-6
    )


@pytest.mark.parametrize("components", [None, 10])
def test_pca_matches_scikit_learn(components):
    from sklearn.decomposition import PCA as Peer  # noqa: N811, PLC0415

    images = pictures(800, (2, 5, 5))
    expected = Peer(components, whiten=True).fit_transform(unit(images).reshape(800, -1))
    found = PCA(0, components=components, unbiased=True).fit(images)(images)
    assert found.shape[1:] == ((10, 1, 1) if components else (2, 5, 5))
    assert error(found.flatten(1), expected) < 1e-4


def test_pca_inverse_of_the_top_components_is_the_projection():
    images = pictures(800, (2, 5, 5))
    rows = unit(images).reshape(800, -1)
    top = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:6]
    pca = PCA(0.3, components=6).fit(images)
    assert (
        error(
            pca.inverse(pca(images)).flatten(1), (rows - rows.mean(0)) @ top.T @ top + rows.mean(0)
        )
        < 1e-5
    )


@pytest.mark.parametrize("width", [2, 12, 13, 14])
@pytest.mark.parametrize("block", [1, blocks.VALUES_PER_THREAD])
def test_patch_zca_is_the_centre_of_each_whitened_patch(width, block, monkeypatch):
    monkeypatch.setattr(blocks, "VALUES_PER_THREAD", block)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    fitted, other = pictures(200, (3, 9, 10)), pictures(5, (3, 4, width), seed=1)
    tiles = np.concatenate(
        [unit(fitted)[..., y : y + 3, x : x + 3] for y in (0, 3, 6) for x in (0, 3, 6)]
    )
    tiles = np.concatenate([tiles, tiles[..., ::-1, :]])
    padded = np.pad(unit(other), [(0, 0), (0, 0), (1, 1), (1, 1)], mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    patches = windows.transpose(0, 2, 3, 1, 4, 5).reshape(-1, 3, 3, 3)
    whitened = reference_zca(
        tiles, patches, 0.01, mirror=True, mean=tiles.mean((0, 2, 3))[:, None, None]
    )
    expected = whitened[..., 1, 1].reshape(5, 4, width, 3).transpose(0, 3, 1, 2)
    step = PatchZCA(0.01, size=3).fit(fitted)
    assert error(step(other), expected) < 1e-5
    assert error(step.inverse(step(other)), unit(other)) < 1e-5


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("capture", ["compile", "export", "trace"])
def test_a_captured_patch_zca_takes_other_sizes(capture, monkeypatch):
    monkeypatch.setattr(blocks, "VALUES_PER_THREAD", 1)
    step = PatchZCA().fit(pictures(200))
    example, other = pictures(9, (3, 16, 16)) / 255, pictures(14, (3, 20, 21)) / 255
    expected, any_size = step(other), [dict.fromkeys([0, 2, 3], torch.export.Dim.DYNAMIC)]
    captured = {
        "compile": lambda: torch.compile(step, backend="eager", fullgraph=True, dynamic=True),
        "export": lambda: torch.export.export(step, (example,), dynamic_shapes=any_size).module(),
        "trace": lambda: torch.jit.trace(step, example),
    }[capture]()
    assert error(captured(other), expected) < 1e-5


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("step", [ZCA(), ZCA(mirror=True), PCA(), Standardize()], ids=str)
def test_a_traced_step_takes_other_batch_sizes(step, used):
    images = pictures(300) / 255
    step.fit(images)
    if used:
        step(images)
    assert error(torch.jit.trace(step, images[:2])(images), step(images)) < 1e-5


def test_a_pipeline_follows_a_refit():
    zca, images = ZCA(0.1).fit(pictures(300)), pictures(300, seed=1)
    pipeline = Pipeline([zca])
    pipeline(images)
    zca.fit(images)
    assert error(pipeline(images), reference_zca(unit(images), unit(images), 0.1)) < 1e-5
