"""What torchrun or Slurm has set up around this process."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..startup import handling


def _under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def _srun_tasks() -> int:
    """SLURM_NTASKS won't do: a batch script has it too, though it is one process."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))


def launched_ranks() -> int | None:
    """How many ranks torchrun or srun has started. None if this process must start its own."""
    if _under_torchrun():
        return int(os.environ["WORLD_SIZE"])
    return _srun_tasks() if _srun_tasks() > 1 else None


def is_first_rank() -> bool:
    rank = "RANK" if _under_torchrun() else "SLURM_PROCID"
    return not launched_ranks() or os.environ[rank] == "0"


def is_requeued() -> bool:
    """Whether Slurm or torchrun has started this job before."""
    counts = ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT")
    return any(int(os.environ.get(name, "0")) for name in counts)


@contextmanager
def requeuing_on_signal() -> Iterator[None]:
    """Under `sbatch --signal=USR1@90`, have Slurm requeue the job as its time runs out."""
    job = os.environ.get("SLURM_JOB_ID", "")

    def requeue(*_: object) -> None:
        if is_first_rank():
            subprocess.run(["scontrol", "requeue", job], check=False)

    with handling(signal.SIGUSR1, requeue) if job else nullcontext():
        yield
