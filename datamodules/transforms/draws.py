"""Until the export has switched to `Pipeline.for_export`."""

from .kernels.contract import BatchGenerator

Draws = BatchGenerator
