"""A command line's overrides, as people type them."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, ValueType
from hydra.errors import HydraException

PATH_KEYS = (
    *("data.path", "data.root", "data_dir", "cache_dir", "resume", "preprocess.stored.path"),
    *("data.images", "hydra.run.dir", "hydra.sweep.dir"),
)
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


def for_hydra(words: Sequence[str]) -> list[str]:
    for key in keys_of([word for word in words if "=" in word]):
        if key in USUAL_GUESSES:  # Hydra would advise adding it with a plus
            raise ValueError(f"{key} is not a setting. Did you mean {USUAL_GUESSES[key]}?")
    sweeping = any(word in (*MULTIRUN, "hydra.mode=MULTIRUN") for word in words)
    quoted = [_quoted(word, sweeping=sweeping) for word in words]
    # Hydra's parser refuses a -m that stands between overrides.
    return sorted(quoted, key=lambda word: word not in MULTIRUN)
