"""A command line's overrides, as people type them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, ValueType
from hydra.errors import HydraException

PATH_KEYS = (
    *("data.path", "data.root", "data_dir", "cache_dir", "resume", "preprocess.stored.path"),
    *("data.images", "hydra.run.dir", "hydra.sweep.dir"),
)
GROUPS_WITH_NONE = ("experiment", "augment", "mix", "preprocess", "logger", "callbacks")
MULTIRUN = ("-m", "--multirun")
USUAL_GUESSES = {
    **dict.fromkeys(("epochs", "max_epochs"), "trainer.max_epochs"),
    **dict.fromkeys(("lr", "learning_rate"), "optimizer.lr"),
    **dict.fromkeys(("eps", "epsilon"), "preprocess.zca.eps"),
}


def keys_of(overrides: Sequence[str]) -> list[str]:
    return [override.partition("=")[0].lstrip("+~") for override in overrides]


def _stays_text(value: str, *, sweeping: bool) -> bool:
    """Hydra refuses an accent, a bracket or a ~, and reads 2024_01 as a number."""
    try:
        (override,) = OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    if not override.is_sweep_override():
        return isinstance(override.value(), str | None)
    if override.value_type != ValueType.SIMPLE_CHOICE_SWEEP:  # such as range(3)
        return sweeping
    choices = override.sweep_iterator()
    return sweeping and all(isinstance(choice, str | QuotedString | None) for choice in choices)


def _quoted(override: str, *, sweeping: bool) -> str:
    key, equals, value = override.partition("=")
    if not equals or key.lstrip("+") not in PATH_KEYS or _stays_text(value, sweeping=sweeping):
        return override
    paths = (str(Path(path).expanduser()) for path in (value.split(",") if sweeping else [value]))
    return f"{key}={','.join(QuotedString(path, Quote.single).with_quotes() for path in paths)}"


def _with_none_for_null(override: str) -> str:
    """Hydra has no way to choose nothing from a group, so each has a choice named none."""
    key, equals, value = override.partition("=")
    if key not in GROUPS_WITH_NONE:
        return override
    return key + equals + re.sub(r"(?<![^,])null(?![^,])", "none", value)


def _left_to_the_jobs(override: str, swept: set[str]) -> str:
    """Make a key of a swept group a sweep of one value. Else the default choice must have it."""
    key, _, value = override.partition("=")
    group, dot, _ = key.partition(".")
    if not dot or group not in swept or key in swept or not value:
        return override
    return f"{key}=choice({value})"


def _swept_keys(words: Sequence[str]) -> set[str]:
    keys = set()
    for word in words:
        with suppress(HydraException):  # a flag, or an error for Hydra to report
            (override,) = OverridesParser.create().parse_overrides([word])
            if override.is_sweep_override():
                keys.add(override.key_or_group)
    return keys


def for_hydra(words: Sequence[str]) -> list[str]:
    for key in keys_of([word for word in words if "=" in word]):
        if key in USUAL_GUESSES:  # Hydra would advise adding it with a plus
            raise ValueError(f"{key} is not a setting. Did you mean {USUAL_GUESSES[key]}?")
    sweeping = any(word in (*MULTIRUN, "hydra.mode=MULTIRUN") for word in words)
    quoted = [_quoted(_with_none_for_null(word), sweeping=sweeping) for word in words]
    if sweeping:
        swept = _swept_keys(quoted)
        quoted = [_left_to_the_jobs(word, swept) for word in quoted]
    # Hydra's parser refuses a -m that stands between overrides.
    return sorted(quoted, key=lambda word: word not in MULTIRUN)
