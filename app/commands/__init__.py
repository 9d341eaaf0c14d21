"""One module for each subcommand of `whitelight`, so that each imports only what it needs."""
