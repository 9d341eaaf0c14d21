"""What Hydra must know before it composes a config."""

import hashlib
import re
from functools import cache
from typing import Any

from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from yaml import YAMLError

from .settings import Settings


@cache
def _wrap_file_loading() -> None:
    """Hydra misses `# @package _global_` behind a byte order mark or a `---`, so imply it."""
    Plugins.instance()  # which registers the sources
    files: Any = SourcesRegistry.instance().resolve("file")
    load = files.load_config

    def load_config(self: object, config_path: str) -> ConfigResult:
        try:
            result: ConfigResult = load(self, config_path)
        except (YAMLError, UnicodeDecodeError) as error:  # Hydra would print a traceback
            cause = " ".join(str(error).split())
            message = f"{config_path} is not valid YAML in UTF-8: {cause}"
            raise ConfigCompositionException(message) from None
        if config_path.startswith("experiment/") and result.header["package"] is None:
            result.header["package"] = "_global_"
        return result

    files.load_config = load_config


def job_folder(overrides: str, *, _root_: DictConfig) -> str:
    """Named by the job's config, not its number, so that a longer sweep finds earlier results."""
    config = OmegaConf.masked_copy(_root_, [str(key) for key in _root_ if key != "hydra"])
    code = hashlib.sha256(OmegaConf.to_yaml(config).encode()).hexdigest()[:8]
    # Without = and commas, a path is an override that needs no quotes.
    words = re.sub(r"(^|,)[^=,]*(dir|path)=[^,]*", "", overrides)
    words = re.sub(r"[^\w.]+", "-", words, flags=re.ASCII)
    return f"{words[-100:].strip('-.')}-{code}".lstrip("-")


def prepare_hydra() -> None:
    ConfigStore.instance().store("settings", Settings)
    OmegaConf.register_new_resolver("job_folder", job_folder, replace=True)
    _wrap_file_loading()
