import os
from pathlib import Path

import pytest
import second_device
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHITELIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if "WHITELIGHT_DATA" not in os.environ:
        pytest.skip("WHITELIGHT_DATA doesn't point to CIFAR-10 and MNIST")
    return Path(os.environ["WHITELIGHT_DATA"])


@pytest.fixture(
    params=[
        "cpu",
        "second",
        *["cuda"] * torch.cuda.is_available(),
        *["mps"] * torch.mps.is_available(),
    ]
)
def device(request):
    return second_device.DEVICE if request.param == "second" else torch.device(request.param)


@pytest.fixture
def offline_trackers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
