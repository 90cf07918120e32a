"""What estimators of treatment effects share, for any plugin to use.

`NuisanceOptions.fit` gives the propensity and the outcome's means that `aipw` uses, at no further
cost beside it. Subclass `CausalEstimator` to get every contrast and population from one formula.
"""

from simstudy_plugins.causal.estimands import ATE, ATO, ATT, CausalEstimand, Contrast, Population
from simstudy_plugins.causal.estimator import CausalEstimator
from simstudy_plugins.causal.nuisance import NuisanceFits, NuisanceOptions, ReplicateFits
from simstudy_plugins.causal.target import ArmMean, Target
from simstudy_plugins.causal.weights import Weights, fitted_weights, inverse_probability_weights

__all__ = [
    "ATE",
    "ATO",
    "ATT",
    "ArmMean",
    "CausalEstimand",
    "CausalEstimator",
    "Contrast",
    "NuisanceFits",
    "NuisanceOptions",
    "Population",
    "ReplicateFits",
    "Target",
    "Weights",
    "fitted_weights",
    "inverse_probability_weights",
]
