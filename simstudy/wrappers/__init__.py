"""Estimators that wrap another, for the options that every estimator has."""

from simstudy.wrappers.bootstrap import Bootstrap
from simstudy.wrappers.complete_cases import CompleteCases, RefuseIncomplete
from simstudy.wrappers.missing_indicator import MissingIndicator
from simstudy.wrappers.views import FullData, IgnoreClusters

__all__ = [
    "Bootstrap",
    "CompleteCases",
    "FullData",
    "IgnoreClusters",
    "MissingIndicator",
    "RefuseIncomplete",
]
