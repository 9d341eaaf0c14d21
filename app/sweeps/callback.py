"""Hydra's callback for the end of a sweep."""

import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from ..build.cluster import is_first_rank


class ReportSweep(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        if not is_first_rank():
            return
        from .report import write_report  # noqa: PLC0415  (keeps --help quick)

        folder = Path(config.hydra.sweep.dir)
        if not write_report([folder], folder):
            sys.exit("Some jobs did not finish.")
