"""What every logger gets beside the classifier's scores: settings, learning rate, final figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger, WandbLogger

from ..config.settings import Settings
from ..runs.folder import Metrics, RunFolder


class LogLearningRate(Callback):
    """That of the first group, at each epoch's first step and every `trainer.log_every_n_steps`."""

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, out: Any, batch: Any, index: int
    ) -> None:
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        batches = trainer.accumulate_grad_batches
        due = index == 0 or (every and (index + 1) % batches == 0 == trainer.global_step % every)
        for logger in trainer.loggers if due else ():
            rate = float(trainer.optimizers[0].param_groups[0]["lr"])
            row = {"lr": rate, "epoch": trainer.current_epoch}
            logger.log_metrics(row, max(0, trainer.global_step - 1))


@contextmanager
def open_loggers(trainer: Trainer, settings: Settings, folder: RunFolder) -> Iterator[None]:
    """Begin each logger's run, and end it with its true status."""
    loggers = trainer.loggers if trainer.is_global_zero else []
    rows = folder.logged_rows() if loggers else []
    for logger in loggers:
        logger.log_hyperparams(settings.as_dict())
        if isinstance(logger, CSVLogger) and rows and not folder.logged_rows():
            for row in rows:  # it has deleted those of the run that goes on here
                logger.log_metrics(row, int(row["step"]))  # type: ignore[arg-type]
            logger.save()
    status = "KILLED"  # MLflow's word, and the other loggers ignore it
    try:
        yield
        status = "success"
    except Exception:
        status = "failed"
        raise
    finally:
        for logger in loggers:
            logger.finalize(status)
            if isinstance(logger, WandbLogger):  # else a sweep's next job would join this run
                logger.experiment.finish(exit_code=int(status != "success"))


def log_result(trainer: Trainer, settings: Settings, metrics: Metrics) -> None:
    figures = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    figures.pop("train_loss", None)  # it is the last epoch's, and would be on its curve twice
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):  # it shows settings only beside figures
            logger.log_hyperparams(settings.as_dict(), figures, trainer.global_step)
        else:
            logger.log_metrics(figures, trainer.global_step)
