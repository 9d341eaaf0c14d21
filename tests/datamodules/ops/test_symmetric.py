import numpy as np
import pytest
import torch
from helpers import error

from whitelight.datamodules.ops.symmetric import add_upper_gram, eigh, symmetric_product


@pytest.mark.parametrize("largest", [3, 127, 510])
def test_float32_sums_of_integers_are_exact(largest, device):
    rows = torch.randint(largest - 3, largest + 1, (3000, 131)) * (torch.arange(131) % 3 - 1)
    rows[:2000] //= 8  # so that equal parts are not equally heavy
    if device.type == "mps":
        pytest.skip("it has no float64 for the total")
    total = torch.ones(131, 131, dtype=torch.float64, device=device)
    add_upper_gram(total, rows.float().to(device))
    assert torch.equal(total.cpu().triu().long(), (rows.T @ rows + 1).triu())


@pytest.mark.parametrize("size", [30, 1030])
def test_eigh_decomposes_a_covariance_with_constant_values(size):
    rows = torch.randn(size // 2, size, dtype=torch.float64) * torch.logspace(0, -3, size)
    rows[:, :3] = rows[:, 20:23] = 0
    matrix = rows.T @ rows
    values, vectors = eigh(matrix.triu())
    assert error(values, np.linalg.eigvalsh(matrix)[::-1].copy()) < 1e-13
    assert error(vectors.T @ vectors, torch.eye(size)) < 1e-13
    assert error(symmetric_product(vectors * values, vectors), matrix) < 1e-13
