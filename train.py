"""Train on whitened images. Settings are overrides, as in `python train.py data=mnist seed=1`."""

import os
import sys

import hydra
from omegaconf import DictConfig

from whitelight.app.config.composing import explained
from whitelight.app.config.hydra_setup import prepare_hydra
from whitelight.app.config.overrides import for_hydra
from whitelight.app.startup import as_a_command, import_quickly
from whitelight.app.sweeps.grid import use_grid_sweeper


@hydra.main(config_path="conf", config_name="train", version_base="1.3")
def train(config: DictConfig) -> float | None:
    """Run one job. A sweeper maximizes what this returns: the validation accuracy."""
    accuracy: float | None = import_quickly("whitelight.app.training.hydra_job").run_job(config)
    return accuracy


def main() -> None:
    # Huge pages spare a CPU most page faults of its large tensors. torch reads this at import.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    with as_a_command(), explained():
        sys.argv[1:] = for_hydra(sys.argv[1:])
        prepare_hydra()
        use_grid_sweeper()
        train()


if __name__ == "__main__":
    main()
