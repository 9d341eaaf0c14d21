"""The training application and the `whitelight` command."""
