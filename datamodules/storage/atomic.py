"""Writing a file so that nobody ever sees half of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, so that it also holds the scratch files that a library puts beside its output.
    with TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
        partial = Path(folder, path.name)
        partial.touch()
        usual_mode = partial.stat().st_mode  # by the umask, which Python can't read without a race
        partial.unlink()
        yield partial
        if partial.stat().st_mode != usual_mode:  # safetensors writes 0600
            partial.chmod(usual_mode)
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
