"""The one check of a stored file's format version."""


def check_format_version(what: object, found: int, newest: int) -> None:
    """Refuse `what`, a path or a description, if its format is past the `newest` that we read."""
    if found > newest:
        raise ValueError(
            f"{what} was written by a newer whitelight: its format is {found}, "
            f"and this release reads up to {newest}. Upgrade to read it."
        )
