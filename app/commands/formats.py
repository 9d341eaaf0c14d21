"""Time a model in both memory formats, whole and by kind of layer."""

from pathlib import Path

from tabulate import tabulate

from ..build.data import configured_server
from ..build.memory_format import probe_batch, time_formats, time_layers
from ..build.network import build_network
from ..build.trainer import build_trainer, quiet_libraries
from ..config.composing import compose


def main(overrides: list[str], config_dir: Path | None) -> None:
    quiet_libraries()
    settings = compose(overrides, config_dir)
    data, trainer = configured_server(settings, overrides), build_trainer(settings)
    plugin, images = trainer.precision_plugin, probe_batch(trainer, data)
    network = plugin.convert_module(build_network(settings, data.shape, len(data.classes)))
    trial = network, images, plugin.forward_context
    timings = {"whole model": time_formats(*trial), **time_layers(*trial)}
    rows = [
        {
            "ms a step": name,
            **{layout: 1e3 * seconds for layout, seconds in pair.items()},
            "faster": min(pair, key=pair.__getitem__),
        }
        for name, pair in timings.items()
    ]
    print(f"Batches of {tuple(images.shape)} on {images.device}, {trainer.precision}")
    print(tabulate(rows, "keys", floatfmt=".2f"))
