"""What a Trainer needs to run on the second device."""

import second_device
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy


class SecondAccelerator(CPUAccelerator):
    def setup_device(self, device):
        assert device == second_device.DEVICE

    @staticmethod
    def name():
        return "second"


def trainer_on(device):
    """The Trainer's arguments for any value of the `device` fixture."""
    if device != second_device.DEVICE:
        return {"accelerator": device.type}
    strategy = SingleDeviceStrategy(device)
    return {"accelerator": SecondAccelerator(), "strategy": strategy, "inference_mode": False}
