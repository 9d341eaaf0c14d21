"""The one owner of a run's folder. It holds one run, which has started, failed or finished.

The state follows from two files: `job.json` with an error has failed, else a `metrics.json` has
finished. So every change of state first removes what the old state was known by.
"""

import csv
import json
import logging
import shutil
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout

from whitelight.datamodules.storage import check_format_version, write_text, written_whole

log = logging.getLogger("whitelight")

JOB_VERSION = 1
METRICS_VERSION = 1
RESULTS = ("metrics.json", "result.png")  # which only a finished run has
# All that belongs to one run, with the record of its state last.
RUN_FILES = (
    *(*RESULTS, "checkpoints", "metrics.csv", "hparams.yaml", "events.out.tfevents.*", "wandb"),
    *("config.yaml", "job.json"),
)
# These settings say where to find things, and change no result.
LOCATIONS = ("data_dir", "cache_dir", "resume")

Metrics = dict[str, Any]


@dataclass
class Job:
    """What a run was asked to do, and on which data."""

    overrides: list[str] = field(default_factory=list)
    order: list[float] = field(default_factory=lambda: [0, time.time()])  # job number, start time
    config: dict[str, Any] = field(default_factory=dict)  # empty if the settings were refused
    fingerprints: dict[str, str] = field(default_factory=dict)  # a hash for each input's name
    error: str | None = None

    def is_same_work(self, other: "Job") -> bool:
        ours, theirs = (job.config | dict.fromkeys(LOCATIONS) for job in (self, other))
        return ours == theirs and self.fingerprints == other.fingerprints


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.last, self.best = self.checkpoints / "last.ckpt", self.checkpoints / "best.ckpt"
        self.picture = path / "result.png"

    @classmethod
    def all_under(cls, root: Path) -> list["RunFolder"]:
        """Without the runs that later ones have replaced."""
        paths = {path.parent for path in root.rglob("job.json")}
        replaced = {path for run in paths for path in run.glob("earlier/*")}
        return [cls(path) for path in sorted(paths - replaced)]

    def job(self) -> Job | None:
        """None if no run has been here."""
        if (record := self._read_json("job.json", JOB_VERSION)) is None:
            return None
        config_file = self.path / "config.yaml"
        config = yaml.safe_load(config_file.read_bytes()) if config_file.exists() else {}
        fingerprints, error = record.get("fingerprints", {}), record.get("error")
        return Job(record["overrides"], record["order"], config, fingerprints, error)

    def state(self) -> Literal["empty", "started", "failed", "finished"]:
        if (job := self.job()) is None:
            return "empty"
        if job.error is not None:
            return "failed"
        return "finished" if (self.path / "metrics.json").exists() else "started"

    def metrics(self) -> Metrics | None:
        """None unless the run has finished."""
        finished = self.state() == "finished"
        return self._read_json("metrics.json", METRICS_VERSION) if finished else None

    def tested_checkpoint(self) -> Path:
        """The one whose weights gave the run's figures."""
        job = self.job()
        keeps_best = job and job.config.get("checkpoint") == "best"
        return self.best if keeps_best and self.best.exists() else self.last

    def logged_rows(self) -> list[dict[str, str]]:
        """Those of `metrics.csv`, without their empty cells."""
        if not (path := self.path / "metrics.csv").exists():
            return []
        with path.open(newline="") as file:  # in the locale's encoding, as Lightning writes it
            return [{k: v for k, v in row.items() if k and v} for row in csv.DictReader(file)]

    def holds(self, checkpoint: Path) -> bool:
        return checkpoint.resolve().is_relative_to(self.checkpoints.resolve())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other job out of the folder."""
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self.path / ".lock", timeout=0))
            except Timeout:
                raise ValueError(f"Another job is running in {self.path}.") from None
            except (OSError, NotImplementedError):  # some clusters' file systems have no locks
                pass
            yield

    def start(self, job: Job) -> None:
        """Begin a new run. One that was here moves to `earlier/`."""
        if self.state() != "empty" or self.last.exists():
            self._keep_earlier(move=True)
        self._record(job)

    def go_on(self, job: Job, checkpoint: Path) -> None:
        """Continue the run that is here, from a checkpoint that it `holds`."""
        if self.last.exists() and not checkpoint.samefile(self.last):  # its later part would go
            self._keep_earlier(move=False)
        self._record(job)

    def finish(self, metrics: Metrics) -> None:
        versioned = {"version": METRICS_VERSION} | metrics
        write_text(self.path / "metrics.json", json.dumps(versioned, indent=2) + "\n")

    def fail(self, job: Job, error: Exception) -> None:
        """Record why `job` has failed. The checkpoints stay, so that it can go on later."""
        cause = {"error": str(error) or repr(error), "traceback": traceback.format_exception(error)}
        self._record(job, cause)

    def copy_best(self, checkpoint: Path) -> None:
        with written_whole(self.best) as partial:
            shutil.copyfile(checkpoint, partial)

    def _record(self, job: Job, cause: dict[str, Any] | None = None) -> None:
        for name in RESULTS:
            (self.path / name).unlink(missing_ok=True)
        for pattern in (*RUN_FILES, "checkpoints/*.ckpt", "checkpoints/*/*.ckpt"):
            for partial in self.path.glob(f"{pattern}.*.partial"):  # left by a SIGKILL
                shutil.rmtree(partial)
        if job.config:
            config = yaml.safe_dump(job.config, sort_keys=False, allow_unicode=False)
            write_text(self.path / "config.yaml", config)
        record = {"version": JOB_VERSION, "overrides": job.overrides, "order": job.order}
        record |= {"fingerprints": job.fingerprints} | (cause or {})
        write_text(self.path / "job.json", json.dumps(record))

    def _keep_earlier(self, *, move: bool) -> None:
        kept = self.path / "earlier" / f"{datetime.now():%Y-%m-%d-%H-%M-%S.%f}"
        kept.mkdir(parents=True)
        for path in [path for pattern in RUN_FILES for path in self.path.glob(pattern)]:
            if move:
                path.rename(kept / path.name)
            elif path.is_dir():
                shutil.copytree(path, kept / path.name, symlinks=True)
            else:
                shutil.copy(path, kept)
        log.info("The run that was in this folder is kept in %s", kept)

    def _read_json(self, name: str, newest: int) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):
            try:
                record: dict[str, Any] = json.loads((self.path / name).read_bytes())
            except ValueError as error:
                raise ValueError(f"{self.path / name} is damaged: {error}") from error
            check_format_version(self.path / name, record.get("version", 1), newest)
            return record
        return None
