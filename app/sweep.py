"""What Hydra calls around a sweep: each job's folder, and the report at the end."""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf


def job_folder(overrides: str, *, _root_: DictConfig) -> str:
    """Named by the job's config, not its number, so that a longer sweep finds earlier results."""
    config = OmegaConf.masked_copy(_root_, [str(key) for key in _root_ if key != "hydra"])
    code = hashlib.sha256(OmegaConf.to_yaml(config).encode()).hexdigest()[:8]
    # Without = and commas, a path is an override that needs no quotes.
    words = re.sub(r"[^\w.]+", "-", re.sub(r"(^|,)[^=,]*(dir|path)=[^,]*", "", overrides), flags=re.A)
    return f"{words[-100:].strip('-.')}-{code}".lstrip("-")


class ReportSweep(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from .report import write_report  # noqa: PLC0415  (keeps --help quick)

        folder = Path(config.hydra.sweep.dir)
        if not write_report([folder], folder):
            sys.exit("Some jobs did not finish.")
