"""Callbacks that tests name in a run's config."""

import os
import time
from pathlib import Path

from lightning.pytorch import Callback

from whitelight.datamodules.storage import write_text


class Interfere(Callback):
    """At a step, sends its own process the signal in SEND_SIGNAL, or waits while HOLD exists."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step != self.step:
            return
        if "SEND_SIGNAL" in os.environ:
            os.kill(os.getpid(), int(os.environ["SEND_SIGNAL"]))
        if "HOLD" in os.environ:
            write_text(Path(f"{os.environ['HOLD']}.{trainer.global_rank}"), str(os.getpid()))
            while Path(os.environ["HOLD"]).exists():
                time.sleep(0.02)


def interfere(step):
    return f"+callbacks.interfere={{_target_:app_callbacks.Interfere,step:{step}}}"


class Spoil(Callback):
    """Ruins the weights from an epoch on, so that an earlier one is the best."""

    def __init__(self, epoch):
        self.epoch = epoch

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.current_epoch >= self.epoch:
            for parameter in module.parameters():
                parameter.data.zero_()


def spoil(epoch):
    return f"+callbacks.spoil={{_target_:app_callbacks.Spoil,epoch:{epoch}}}"
