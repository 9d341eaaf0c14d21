"""A sweep's results, its report and its plots."""
