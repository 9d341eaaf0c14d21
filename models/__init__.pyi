from .classifier import Classifier, DivergedError, NothingToTrainError
from .muon import Muon
from .schedules import Schedule

__all__ = ["Classifier", "DivergedError", "Muon", "NothingToTrainError", "Schedule"]
