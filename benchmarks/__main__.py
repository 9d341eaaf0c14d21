"""Run the suites on each device, and print a Markdown table for each."""

import argparse
import logging
import os
import tempfile

import torch
from tabulate import tabulate

from whitelight.datamodules.sources import CIFAR10

from . import batches, commands, fits, kernels, limits, sources, sweeps, training
from .harness import keep_freed_memory

ON_EVERY_DEVICE = [
    *(batches.batches, batches.batch_sizes, fits.fits, fits.fit_sizes, fits.inverses),
    *(kernels.kernels, kernels.large_kernels, training.formats),
]
ON_THE_CPU = [
    *(kernels.image_by_image, sources.folders, sources.arrays, commands.commands, sweeps.sweep),
]
ON_REQUEST = [training.epochs, limits.limits, training.record]
SUITES = {suite.__name__: suite for suite in ON_EVERY_DEVICE + ON_THE_CPU + ON_REQUEST}


def main() -> None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu", accelerator.type] if accelerator else ["cpu"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all but the last three"
    )
    parser.add_argument("--device", choices=present)
    options = parser.parse_args()
    keep_freed_memory()
    logging.getLogger("whitelight").setLevel(logging.ERROR)
    source = CIFAR10(os.environ.get("WHITELIGHT_DATA", "data"))
    processor = torch.cpu.get_capabilities()["cpu_name"]
    print(f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for device in map(torch.device, [options.device] if options.device else present):
        default = ON_EVERY_DEVICE + ON_THE_CPU * (device.type == "cpu")
        for suite in [SUITES[name] for name in options.suites] or default:
            rows = [row.cells() for row in suite(source, device)]
            rows = [{key: row[key] for key in row if any(r[key] for r in rows)} for row in rows]
            print(f"\n## {suite.__name__} on {device}\n\n{suite.__doc__ or ''}\n")
            print(tabulate(rows, "keys", "github", disable_numparse=True), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WHITELIGHT_CACHE"] = cache
        main()
