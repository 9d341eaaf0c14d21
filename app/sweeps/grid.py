"""Hydra's grid of jobs, in which a swept key applies to the jobs that have it."""

import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException

from ..config.overrides import keys_of

DEFAULT = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
# Not by an import: Hydra runs its plugins' modules anew when it scans them.
BasicSweeper: Any = Plugins.instance().class_name_to_class[DEFAULT]


class GridSweeper(BasicSweeper):  # type: ignore[misc]
    """`preprocess=standardize,zca preprocess.zca.eps=0.01,0.1` is three jobs."""

    def split_arguments(
        self, overrides: list[Override], max_batch_size: int | None
    ) -> list[list[list[str]]]:
        (grid,) = super().split_arguments(overrides, None)
        refusals: dict[str, Exception] = {}
        jobs = dict.fromkeys(self._applicable(job, refusals) for job in grid)  # each only once
        for key, error in refusals.items():
            if not any(key in keys_of(job) for job in jobs):
                raise error
        return list(self.split_overrides_to_chunks([list(job) for job in jobs], max_batch_size))

    def _applicable(self, job: list[str], refusals: dict[str, Exception]) -> tuple[str, ...]:
        """The job without the keys that its config lacks, which go into `refusals`."""
        try:
            self.hydra_context.config_loader.load_sweep_config(self.config, job)
        except ConfigCompositionException as error:
            lacking = re.match(r"Could not override '(.+)'\.\nTo append", str(error))
            if not lacking or lacking[1] not in keys_of(job):
                raise
            refusals[lacking[1]] = error
            return self._applicable([w for w in job if keys_of([w]) != [lacking[1]]], refusals)
        return tuple(job)

    def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
        """Every job has been composed already."""


def use_grid_sweeper() -> None:
    """In place of the default one. Hydra itself takes plugins only from `hydra_plugins`."""
    Plugins.instance().class_name_to_class[DEFAULT] = GridSweeper
