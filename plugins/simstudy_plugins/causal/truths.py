"""Whom a causal truth is computed on: the units of a law, or the rows of each replicate.

The formula itself is `causal_value`, which is the same for both.
"""

from __future__ import annotations

from functools import partial

import attrs

from simstudy.interfaces import Batch, FloatArray, ReplicateTruth, Value
from simstudy_plugins.causal.estimands import CausalEstimand, Population, causal_value
from simstudy_plugins.causal.potential_outcomes import MEAN_NAMES, OUTCOME_NAMES, PotentialOutcomes
from simstudy_plugins.numerics.averages import weighted_mean


@attrs.frozen
class LawIndividuals:
    """The points over which a law is integrated, each array `(scramblings, points)`.

    Attributes:
        units: The points' potential outcomes.
        outcomes: By arm, what is averaged: the potential outcome, or its conditional mean.
        weighs_by_propensity: Whether the treated are everyone weighted by the propensity, which
            is smoother than the treatment that was drawn.
        sizes: The size of each point's cluster, if there are clusters.
    """

    units: PotentialOutcomes
    outcomes: dict[int, FloatArray]
    weighs_by_propensity: bool
    sizes: FloatArray | None

    def outcome_under(self, arm: int) -> FloatArray:
        """The potential outcome in an arm, or its conditional mean."""
        return self.outcomes[arm]

    def treated(self) -> FloatArray:
        """Each point's weight among the treated."""
        return self.units.propensity if self.weighs_by_propensity else self.units.treatment

    def propensity(self) -> FloatArray:
        """The chance of treatment given the covariates."""
        return self.units.covariate_propensity

    def cluster_size(self) -> FloatArray:
        """The size of the cluster that each point is a member of."""
        assert self.sizes is not None
        return self.sizes


@attrs.frozen
class _ReplicateIndividuals:
    """The rows of each replicate. `outcome_names` are the arms' names in `schema.latent`."""

    batch: Batch
    outcome_names: tuple[str, ...]

    def outcome_under(self, arm: int) -> FloatArray:
        return self.batch.reveal(self.outcome_names[arm])

    def treated(self) -> FloatArray:
        return self.batch.treatment

    def propensity(self) -> FloatArray:
        return self.batch.reveal("propensity")

    def cluster_size(self) -> FloatArray:
        raise AssertionError("replicate_truth() offers no estimand that weighs clusters")


def replicate_truth(estimand: CausalEstimand, latent: frozenset[str]) -> ReplicateTruth | None:
    """The estimand on each replicate's own rows, or None if the `latent` columns cannot give it."""
    population = estimand.population
    if population is Population.CLUSTERS:
        return None
    if population is Population.OVERLAP and "propensity" not in latent:
        return None

    match population:
        case Population.SAMPLE:
            candidates = [OUTCOME_NAMES]
        case Population.SAMPLE_COVARIATES:
            candidates = [MEAN_NAMES]
        case _:
            # Either serves, and the conditional means have less noise.
            candidates = [MEAN_NAMES, OUTCOME_NAMES]
    for outcome_names in candidates:
        if latent.issuperset(outcome_names):
            return ReplicateTruth(partial(_value_on_rows, estimand, outcome_names))
    return None


def _value_on_rows(estimand: CausalEstimand, outcome_names: tuple[str, ...], batch: Batch) -> Value:
    individuals = _ReplicateIndividuals(batch, outcome_names)
    return Value(causal_value(estimand, individuals, weighted_mean)[:, 0])
