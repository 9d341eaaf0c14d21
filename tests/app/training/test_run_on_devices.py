"""The application on an accelerator."""

import signal

import pytest
import second_device
import torch
from app_callbacks import interfere
from helpers import TINY, error, same_weights, train, weights
from lightning.pytorch import Trainer
from second_trainer import trainer_on

from whitelight.app.build import devices, memory_format
from whitelight.app.commands.test import evaluate_run
from whitelight.app.runs.finished import FinishedRun

RUN = [
    *(*TINY, "augment=rotate_flip_crop", "optimizer=sgd", "optimizer.lr=0.02", "resize=[0.75,1]"),
    *("average_weights=0.5", "checkpoint=best", "checkpoint_steps=4", interfere(18)),
    "trainer.accelerator=cpu",
]


@pytest.mark.slow
def test_a_run_a_resume_and_a_test_on_the_second_device_equal_the_cpus(tmp_path, monkeypatch):
    expected = train(tmp_path / "cpu", *RUN)
    monkeypatch.setattr(
        "whitelight.app.build.trainer.Trainer",
        lambda **options: Trainer(**options | trainer_on(second_device.DEVICE)),
    )
    unbroken = train(tmp_path / "unbroken", *RUN)
    with monkeypatch.context() as patch:
        patch.setenv("SEND_SIGNAL", str(signal.SIGTERM.value))
        with pytest.raises(SystemExit, match="143"):
            train(tmp_path / "stopped", *RUN)
    resumed = train(tmp_path / "resumed", *RUN, f"resume={tmp_path}/stopped")
    with second_device.counting() as counts:
        tested = evaluate_run(FinishedRun(tmp_path / "resumed"))[0].scores

    assert (resumed["device"], counts["launches"] > 0) == ("second", True)
    on_host = {
        name: FinishedRun(tmp_path / name).weights for name in ("cpu", "unbroken", "resumed")
    }
    assert same_weights(on_host["resumed"], on_host["unbroken"])
    flat = {name: torch.cat([w.flatten() for w in ws.values()]) for name, ws in on_host.items()}
    assert error(flat["resumed"], flat["cpu"]) < 1e-4
    for found in (unbroken, resumed, tested):
        assert found["test_accuracy"] == expected["test_accuracy"]
        assert found["test_loss"] == pytest.approx(expected["test_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("device", "version", "count"),
    [("mps", "2.12.0", 1), ("mps", "2.14.0", 2), ("cuda", "2.11.0+cu128", 2), ("mps", "2.9.1", 1)],
)
def test_mps_gets_channels_last_only_where_its_gradients_are_right(
    device, version, count, monkeypatch
):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    formats = devices.usable_formats(torch.device(device))
    assert (len(formats), "contiguous" in formats) == (count, True)


@pytest.mark.parametrize("asked", ["channels_last", "auto"])
def test_a_run_takes_the_one_format_that_its_device_has(asked, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_format, "usable_formats", lambda _: ["contiguous"])
    metrics = train(tmp_path, *TINY, "trainer.max_steps=1", f"memory_format={asked}")
    assert metrics["memory_format"] == "contiguous"
    assert all(weight.is_contiguous() for weight in weights(tmp_path).values())


def test_a_gpu_without_kernels_is_refused_with_the_remedy(monkeypatch):
    built = ["sm_75", "sm_90a", "sm_100", "compute_120"]
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    for capability in ((7, 5), (8, 9), (12, 0)):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: c)
        devices.check_cuda_build(torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    with pytest.raises(ValueError, match=r"no kernels for the Tesla V100.*CUDA 12\.6"):
        devices.check_cuda_build(torch.device("cuda"))
