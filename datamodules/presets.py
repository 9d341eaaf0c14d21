"""The papers' preprocessing, read from the same files that `preprocess=` picks."""

from importlib.resources import files
from typing import Any

import yaml

from . import whitening

PAPERS = (
    *("frepo", "keras", "kip", "kornia", "mean_teacher", "mtt", "myrtle", "pylearn2"),
    "temporal_ensembling",
)


def preset(name: str) -> dict[str, Any]:
    """A paper's `preprocess` and `augment_first`: `ImageDataModule(source, **preset("kip"))`."""
    if name not in PAPERS:
        raise ValueError(f"There is no preset {name!r}. Choose from {', '.join(PAPERS)}.")
    config = yaml.safe_load((files("whitelight.conf") / "preprocess" / f"{name}.yaml").read_bytes())
    preprocess = [
        getattr(whitening, settings.pop("_target_").rpartition(".")[2])(**settings)
        for settings in config["preprocess"].values()
    ]
    return {"preprocess": preprocess, "augment_first": config["augment_first"]}
