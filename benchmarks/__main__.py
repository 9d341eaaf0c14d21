"""Run the suites on each device, and print a Markdown table for each."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile

import torch
from tabulate import tabulate

from whitelight.datamodules.sources import CIFAR10

from . import (
    batches,
    commands,
    fits,
    host,
    kernels,
    limits,
    published,
    recipes,
    sources,
    sweeps,
    training,
)
from .harness import keep_freed_memory

ON_EVERY_DEVICE = [
    *(batches.batches, batches.batch_sizes, fits.fits, fits.fit_sizes, fits.inverses),
    *(recipes.recipes, kernels.kernels, kernels.large_kernels, training.formats),
]
ON_THE_CPU = [
    *(host.host, recipes.image_by_image, sources.folders, sources.arrays),
    *(published.published, commands.commands, sweeps.sweep),
]
ON_REQUEST = [
    training.epochs,
    limits.few_images,
    limits.many_images,
    limits.limits,
    training.record,
]
SUITES = {suite.__name__: suite for suite in ON_EVERY_DEVICE + ON_THE_CPU + ON_REQUEST}
AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def main() -> None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu", accelerator.type] if accelerator else ["cpu"]
    parser = argparse.ArgumentParser(description=__doc__)
    slow = ", ".join(suite.__name__ for suite in ON_REQUEST)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all but {slow}"
    )
    parser.add_argument("--device", choices=present)
    parser.add_argument(
        "--avx2", action="store_true", help="hold our libraries and the peers' to AVX2, on x86"
    )
    options = parser.parse_args()
    if options.avx2 and not AVX2_ONLY.items() <= os.environ.items():
        # The libraries read these as they load, so start again.
        sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=os.environ | AVX2_ONLY))
    keep_freed_memory()
    logging.getLogger("whitelight").setLevel(logging.ERROR)
    source = CIFAR10(os.environ.get("WHITELIGHT_DATA", "data"))
    processor = torch.cpu.get_capabilities()["cpu_name"]
    instructions = torch.backends.cpu.get_cpu_capability()
    print(
        f"{processor}, {instructions}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    )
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
