"""What Hydra must know before it composes a config: the schema, our resolvers and our files."""

import hashlib
import os
import re
from typing import Any

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf
from yaml import YAMLError

from .settings import Settings


class FileConfigSource(file_config_source.FileConfigSource):
    """Reads a user's config files. It replaces Hydra's class, which takes having its name."""

    def load_config(self, config_path: str) -> ConfigResult:
        try:
            result = super().load_config(config_path)
        except (YAMLError, UnicodeDecodeError) as error:  # Hydra would print a traceback
            message = f"{config_path} is not valid YAML in UTF-8: {error}"
            raise ConfigCompositionException(message) from None
        # Hydra misses `# @package _global_` behind a byte order mark or a `---`, so imply it.
        if config_path.startswith("experiment/") and result.header["package"] is None:
            result.header["package"] = "_global_"
        return result


def job_folder(overrides: str, *, _root_: DictConfig) -> str:
    """Named by the job's config, not its number, so that a longer sweep finds earlier results."""
    config = OmegaConf.masked_copy(_root_, [str(key) for key in _root_ if key != "hydra"])
    code = hashlib.sha256(OmegaConf.to_yaml(config).encode()).hexdigest()[:8]
    # Without = and commas, a path is an override that needs no quotes.
    words = re.sub(r"(^|,)[^=,]*(dir|path)=[^,]*", "", overrides)
    words = re.sub(r"[^\w.]+", "-", words, flags=re.ASCII)
    return f"{words[-100:].strip('-.')}-{code}".lstrip("-")


def slurm_folder(inner: str, otherwise: str) -> str:
    """Under Slurm, a folder that all tasks agree on, and that a requeued job finds again."""
    job = os.environ.get("SLURM_JOB_ID")
    return f"slurm-{job}/{inner}".rstrip("/") if job else otherwise


def slurm_tasks(devices: Any) -> int:
    """One task for each device."""
    if isinstance(devices, ListConfig):
        return len(devices)
    if not isinstance(devices, int) or devices < 1:
        raise ValueError(f"Slurm needs a count, as in trainer.devices=4, in place of {devices}.")
    return devices


def slurm_gpus(accelerator: str, tasks: int) -> int | None:
    return None if accelerator == "cpu" else tasks


def prepare_hydra() -> None:
    store = ConfigStore.instance()
    store.store("settings", Settings)
    store.store("none", {}, group="experiment", package="_global_")
    for resolver in (job_folder, slurm_tasks, slurm_gpus):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
    # Cached, since a launcher's jobs must keep the sweep's folder when they get a Slurm job's id.
    OmegaConf.register_new_resolver("slurm_folder", slurm_folder, replace=True, use_cache=True)
    Plugins.instance()  # which registers Hydra's own sources
    SourcesRegistry.instance().types["file"] = FileConfigSource
