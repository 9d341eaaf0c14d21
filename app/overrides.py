"""A command line's overrides, as people type them."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

PATH_KEYS = ("dir", "path", "root", "resume")  # how the keys end
USUAL_GUESSES = {
    **dict.fromkeys(("epochs", "max_epochs"), "trainer.max_epochs"),
    **dict.fromkeys(("lr", "learning_rate"), "optimizer.lr"),
    **dict.fromkeys(("eps", "epsilon"), "preprocess.zca.eps"),
}


def keys_of(overrides: Sequence[str]) -> list[str]:
    return [override.partition("=")[0].lstrip("+~") for override in overrides]


def _quoted(override: str) -> str:
    """Hydra's grammar refuses a path with an accent, a bracket or a ~, unless it is in quotes."""
    key, equals, value = override.partition("=")
    if not equals or key.startswith("-") or not key.endswith(PATH_KEYS):
        return override
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        paths = (str(Path(path).expanduser()) for path in value.split(","))  # a sweep has several
        return f"{key}={','.join(QuotedString(p, Quote.single).with_quotes() for p in paths)}"
    return override


def for_hydra(words: Sequence[str]) -> list[str]:
    for key in keys_of([word for word in words if "=" in word]):
        if key in USUAL_GUESSES:  # Hydra would advise adding it with a plus
            raise ValueError(f"{key} is not a setting. Did you mean {USUAL_GUESSES[key]}?")
    # Hydra's parser refuses a -m that stands between overrides.
    return sorted(map(_quoted, words), key=lambda word: word not in ("-m", "--multirun"))
