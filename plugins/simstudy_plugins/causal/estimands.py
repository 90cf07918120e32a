"""Causal estimands: a contrast of the arms' mean outcomes, over a population.

With h the population's weight on each individual, the mean of arm a is

    mu(a) = E[h Y(a)] / E[h]

and the estimand is a function of those means, such as mu(1) - mu(0).
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Protocol

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import Estimand, FloatArray

Slopes = tuple[FloatArray | float, ...]


class Contrast(Enum):
    """A function of the arms' means. Its methods take those of `arms`, in that order."""

    DIFFERENCE = "difference"
    TREATED_MEAN = "treated mean"
    CONTROL_MEAN = "control mean"
    RISK_RATIO = "risk ratio"
    ODDS_RATIO = "odds ratio"
    LOG_RISK_RATIO = "log risk ratio"
    LOG_ODDS_RATIO = "log odds ratio"

    @property
    def arms(self) -> tuple[int, ...]:
        """The arms whose means it needs: 1 is the treated, and 0 the controls."""
        match self:
            case Contrast.TREATED_MEAN:
                return (1,)
            case Contrast.CONTROL_MEAN:
                return (0,)
        return (1, 0)

    @property
    def is_linear(self) -> bool:
        """Whether the contrast of the means is also the mean of the individuals' contrasts."""
        return self in (Contrast.DIFFERENCE, Contrast.TREATED_MEAN, Contrast.CONTROL_MEAN)

    def of(self, *means: FloatArray) -> FloatArray:
        """Its value, in the shape of the means."""
        match self:
            case Contrast.DIFFERENCE:
                return means[0] - means[1]
            case Contrast.LOG_RISK_RATIO:
                return np.log(means[0]) - np.log(means[1])
            case Contrast.LOG_ODDS_RATIO:
                log_odds: list[FloatArray] = [logit(mean) for mean in means]
                return log_odds[0] - log_odds[1]
            case Contrast.RISK_RATIO | Contrast.ODDS_RATIO:
                return np.exp(_LOGARITHM[self].of(*means))
        return means[0]

    def gradient(self, *means: FloatArray) -> Slopes:
        """Its derivative in each mean, for the delta method."""
        match self:
            case Contrast.DIFFERENCE:
                return 1.0, -1.0
            case Contrast.LOG_RISK_RATIO:
                return 1 / means[0], -1 / means[1]
            case Contrast.LOG_ODDS_RATIO:
                return 1 / (means[0] * (1 - means[0])), -1 / (means[1] * (1 - means[1]))
            case Contrast.RISK_RATIO | Contrast.ODDS_RATIO:
                ratio = self.of(*means)
                return tuple(ratio * slope for slope in _LOGARITHM[self].gradient(*means))
        return (1.0,)


_LOGARITHM = {
    Contrast.RISK_RATIO: Contrast.LOG_RISK_RATIO,
    Contrast.ODDS_RATIO: Contrast.LOG_ODDS_RATIO,
}


class Population(Enum):
    """Whom an estimand averages over. g is the propensity."""

    EVERYONE = "everyone"
    TREATED = "the treated"
    #: Everyone, weighted by g (1 - g), or with several arms by 1 / sum_k (1 / g_k).
    OVERLAP = "the overlap"
    #: Everyone, weighted by one over the size of their cluster.
    CLUSTERS = "clusters"
    #: The individuals of one replicate, with their own potential outcomes.
    SAMPLE = "the sample"
    #: The covariates of one replicate, with the conditional means of the potential outcomes.
    SAMPLE_COVARIATES = "the sample's covariates"

    @property
    def is_sample(self) -> bool:
        """Whether it is one replicate's rows, so that the truth differs by replicate."""
        return self in (Population.SAMPLE, Population.SAMPLE_COVARIATES)


@attrs.frozen(kw_only=True)
class CausalEstimand(Estimand):
    """A `contrast` of the mean potential outcomes in a `population`.

    With several arms, `arm` is the label of the one that is set against the control.
    """

    contrast: Contrast = Contrast.DIFFERENCE
    population: Population = Population.EVERYONE
    arm: str | None = None

    def of_arm(self, label: str) -> Estimand:
        """The estimand of one arm against the control. The control's own mean needs none."""
        if self.contrast is Contrast.CONTROL_MEAN:
            return self
        return attrs.evolve(self, arm=label)


ATE = CausalEstimand("ate")
ATT = CausalEstimand("att", population=Population.TREATED)
ATO = CausalEstimand("ato", population=Population.OVERLAP)
CLUSTER_ATE = CausalEstimand("cluster_ate", population=Population.CLUSTERS)
SAMPLE_ATE = CausalEstimand("sample_ate", population=Population.SAMPLE)
CONDITIONAL_ATE = CausalEstimand("conditional_ate", population=Population.SAMPLE_COVARIATES)
MEAN_TREATED = CausalEstimand("mean_treated", contrast=Contrast.TREATED_MEAN)
MEAN_CONTROL = CausalEstimand("mean_control", contrast=Contrast.CONTROL_MEAN)
RISK_RATIO = CausalEstimand("risk_ratio", "log", 1.0, contrast=Contrast.RISK_RATIO)
ODDS_RATIO = CausalEstimand("odds_ratio", "log", 1.0, contrast=Contrast.ODDS_RATIO)
LOG_RISK_RATIO = CausalEstimand("log_risk_ratio", contrast=Contrast.LOG_RISK_RATIO)
LOG_ODDS_RATIO = CausalEstimand("log_odds_ratio", contrast=Contrast.LOG_ODDS_RATIO)

CAUSAL_ESTIMANDS = (
    ATE, ATT, ATO, SAMPLE_ATE, CONDITIONAL_ATE, CLUSTER_ATE, MEAN_TREATED, MEAN_CONTROL,
    RISK_RATIO, ODDS_RATIO, LOG_RISK_RATIO, LOG_ODDS_RATIO,
)  # fmt: skip


@attrs.frozen
class ModelRatio(Estimand):
    """A hazard ratio or a rate ratio, or its logarithm: the treatment's effect within a model.

    It depends on the model's other terms, so the study declares its truth. With several arms,
    `arm` is the label of the one that is set against the control. `of_hazards` is whether it
    compares hazards, which a model of a mean does not have.
    """

    arm: str | None = None
    of_hazards: bool = False

    def of_arm(self, label: str) -> Estimand:
        """The ratio of one arm to the control."""
        return attrs.evolve(self, arm=label)


MODEL_RATIOS = (
    ModelRatio("hazard_ratio", "log", 1.0, of_hazards=True),
    ModelRatio("rate_ratio", "log", 1.0),
    ModelRatio("log_hazard_ratio", of_hazards=True),
    ModelRatio("log_rate_ratio"),
)


@attrs.frozen(kw_only=True)
class TransformedDifference(Estimand):
    """E[f(Y(1))] - E[f(Y(0))] over everyone, for a function f that a subclass gives.

    With several arms, `arm` is the label of the one that is set against the control.
    """

    arm: str | None = None

    def transform(self) -> Callable[[FloatArray], FloatArray] | None:
        """f, or None if the estimand's name does not say enough to fix it."""
        return None

    @property
    def survival_time(self) -> float | None:
        """The positive t for which f(y) is 1(y > t), if f is such a step."""
        return None


class Individuals(Protocol):
    """Those whom a causal estimand is computed on. Arrays have a last axis over individuals.

    `causal_value` asks only for what the estimand needs.
    """

    def outcome_under(self, arm: int) -> FloatArray:
        """The potential outcome in an arm, or a conditional mean of it."""

    def treated(self) -> FloatArray:
        """1 for the treated and 0 for the rest, or the chance of treatment."""

    def overlap(self) -> FloatArray:
        """Each one's weight in the overlap population, from the chances given the covariates."""

    def cluster_size(self) -> FloatArray:
        """The size of each one's cluster."""


def population_weights(population: Population, individuals: Individuals) -> FloatArray | None:
    """Each individual's weight h, up to a constant, or None if all weigh the same."""
    match population:
        case Population.TREATED:
            return individuals.treated()
        case Population.OVERLAP:
            return individuals.overlap()
        case Population.CLUSTERS:
            return 1 / np.maximum(individuals.cluster_size(), 1)
    return None


def causal_value(
    estimand: CausalEstimand,
    individuals: Individuals,
    average: Callable[[FloatArray, FloatArray | None], FloatArray],
) -> FloatArray:
    """The estimand's value, where `average(values, weights)` is a mean over the individuals."""
    contrast, weights = estimand.contrast, population_weights(estimand.population, individuals)
    outcomes = [individuals.outcome_under(arm) for arm in contrast.arms]
    if contrast.is_linear:
        # Individual effects vary less than outcomes do, so their mean is the more precise.
        return average(contrast.of(*outcomes), weights)
    return contrast.of(*(average(outcome, weights) for outcome in outcomes))
