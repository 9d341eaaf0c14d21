"""From the settings to the LightningModule, and to the callbacks that belong to its training."""

from dataclasses import asdict
from functools import partial

import torch
from hydra.utils import instantiate
from lightning.pytorch import Callback

from whitelight.models import AverageWeights, Classifier, Schedule

from ..config.settings import Settings, blamed_on
from .network import build_network


def build_classifier(settings: Settings) -> Classifier:
    if settings.model.get("pretrained") and settings.optimizer.get("_target_", "").endswith(
        ".Muon"
    ):
        raise ValueError("Muon would rescale the pretrained filters. Add optimizer=finetune.")
    with blamed_on("schedule"):
        schedule = Schedule(**asdict(settings.schedule))
    with blamed_on("optimizer"):
        optimizer = instantiate(settings.optimizer, _partial_=True, _convert_="all")
        optimizer([("weight", torch.nn.Parameter(torch.zeros(1, 1)))])
    plain = ("label_smoothing", "resize", "tta", "test_float32", "compile", "seed")
    network = partial(build_network, settings)
    return Classifier(
        network, optimizer, schedule, **{key: getattr(settings, key) for key in plain}
    )


def classifier_callbacks(settings: Settings) -> list[Callback]:
    return [AverageWeights(decay=settings.average_weights)] if settings.average_weights else []
