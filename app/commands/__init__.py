"""One module for each subcommand of `whitelight`, so that each imports only what it needs.

A module with a `main` is a command. Its docstring's first line is its purpose, and the parameters
of `main` are its arguments, with their help under "Args:". One named `out` is a file to write. It
must end in one of the module's `SUFFIXES`, and is replaced only with --force.
"""
