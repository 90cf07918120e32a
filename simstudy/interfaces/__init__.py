"""What a plugin implements. A plugin class is an attrs class whose fields are its options."""

from simstudy.interfaces.criterion import Comparison, Criterion, Finding, Verdict
from simstudy.interfaces.estimator import Estimator, Request
from simstudy.interfaces.generator import (
    Fitted,
    Generator,
    Genuine,
    LawTruth,
    ReplicateTruth,
    Source,
    Truth,
    Value,
    Workshop,
)
from simstudy.interfaces.learner import Learner, Prediction, Problem
from simstudy.interfaces.metric import Hidden, Measure, Metric, Rows, Score

__all__ = [
    "Comparison",
    "Criterion",
    "Estimator",
    "Finding",
    "Fitted",
    "Generator",
    "Genuine",
    "Hidden",
    "LawTruth",
    "Learner",
    "Measure",
    "Metric",
    "Prediction",
    "Problem",
    "ReplicateTruth",
    "Request",
    "Rows",
    "Score",
    "Source",
    "Truth",
    "Value",
    "Verdict",
    "Workshop",
]
