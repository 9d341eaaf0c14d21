"""Timings against peers, side by side in one run: `make bench`."""
