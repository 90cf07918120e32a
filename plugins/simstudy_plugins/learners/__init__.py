"""Learners: the regressions that estimators, generators and criteria call on.

Subclass `RowwiseLearner` to write one that fits a single data set at a time.
"""

from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.oracle import Oracle
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner

__all__ = ["Glm", "Oracle", "Predictor", "RowwiseLearner"]
