from . import networks
from .averaging import AverageWeights
from .classifier import Classifier, DivergedError, NothingToTrainError
from .muon import Muon
from .precision import has_fast_bfloat16
from .predictions import Predictions
from .schedules import Schedule
from .views import TTA_MODES

__all__ = [
    "TTA_MODES",
    "AverageWeights",
    "Classifier",
    "DivergedError",
    "Muon",
    "NothingToTrainError",
    "Predictions",
    "Schedule",
    "has_fast_bfloat16",
    "networks",
]
