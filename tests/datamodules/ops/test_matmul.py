import itertools

import pytest
import torch

from whitelight.datamodules.ops.matmul import full_precision

backends = torch.backends
SWITCHES = backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.mkldnn.conv
CHOICES = {
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "allow_tf32": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "forbid_tf32": lambda: setattr(backends.cuda.matmul, "allow_tf32", False),
    "new_tf32": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "new_bf16": lambda: setattr(backends.mkldnn.matmul, "fp32_precision", "bf16"),
}


def answers():
    """What each of torch's getters says. The older ones raise while the switches disagree."""
    found = [switch.fp32_precision for switch in SWITCHES]
    for getter in (
        torch.get_float32_matmul_precision,
        lambda: backends.cuda.matmul.allow_tf32,
        lambda: backends.cudnn.allow_tf32,
    ):
        try:
            found.append(getter())
        except RuntimeError:
            found.append("raises")
    return found


@pytest.fixture(autouse=True)
def torchs_settings_restored():
    original = [switch.fp32_precision for switch in SWITCHES]
    yield
    torch.set_float32_matmul_precision("highest")
    for switch, precision in zip(SWITCHES, original, strict=True):
        switch.fp32_precision = precision


@pytest.mark.parametrize(("first", "second"), list(itertools.product(CHOICES, repeat=2)))
def test_full_precision_puts_back_any_mix_of_the_two_apis(first, second):
    CHOICES[first]()
    CHOICES[second]()
    before = answers()
    with full_precision(torch.device("cpu")):
        assert answers()[:6] == ["ieee"] * 4 + ["highest", False]
    assert answers() == before
