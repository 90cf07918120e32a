"""Whom a causal truth is computed on: the units of a law, or the rows of each replicate.

The formula itself is `causal_value`, which is the same for both.
"""

from __future__ import annotations

from functools import partial

import attrs
import numpy as np

from simstudy.interfaces import Batch, FloatArray, ReplicateTruth, Value
from simstudy_plugins.causal.estimands import CausalEstimand, Population, causal_value
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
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
        arm: The one that is set against the control. To a contrast, it is arm 1.
        arm_count: The number of arms.
    """

    units: PotentialOutcomes
    outcomes: dict[int, FloatArray]
    weighs_by_propensity: bool
    sizes: FloatArray | None
    arm: int = 1
    arm_count: int = 2

    def outcome_under(self, arm: int) -> FloatArray:
        """The potential outcome in an arm, or its conditional mean."""
        return self.outcomes[arm]

    def treated(self) -> FloatArray:
        """Each point's weight among the treated."""
        if self.weighs_by_propensity:
            return self.units.chance_of_arm(self.arm)
        return np.equal(self.units.treatment, self.arm).astype(float)

    def overlap(self) -> FloatArray:
        """g (1 - g), or its generalisation to several arms by Li and Li (2019)."""
        if self.arm_count == 2:
            g = self.units.covariate_propensity
            return g * (1 - g)
        chances = [self.units.covariate_chance_of_arm(arm) for arm in range(self.arm_count)]
        weights: FloatArray = 1 / np.sum(np.broadcast_arrays(*(1 / g for g in chances)), axis=0)
        return weights

    def cluster_size(self) -> FloatArray:
        """The size of the cluster that each point is a member of."""
        assert self.sizes is not None
        return self.sizes


@attrs.frozen
class _ReplicateIndividuals:
    """The rows of each replicate. `outcome_names` are the arms' names in `schema.latent`."""

    batch: Batch
    outcome_names: tuple[str, ...]
    arm: int

    def outcome_under(self, arm: int) -> FloatArray:
        return self.batch.reveal(self.outcome_names[arm])

    def treated(self) -> FloatArray:
        return np.equal(self.batch.treatment, self.arm).astype(float)

    def overlap(self) -> FloatArray:
        g = self.batch.reveal("propensity")
        return g * (1 - g)

    def cluster_size(self) -> FloatArray:
        raise AssertionError("replicate_truth() offers no estimand that weighs clusters")


def replicate_truth(
    estimand: CausalEstimand, latent: frozenset[str], arm: int = 1
) -> ReplicateTruth | None:
    """The estimand on each replicate's own rows, or None if the `latent` columns cannot give it.

    It sets `arm` against the control.
    """
    population = estimand.population
    if population is Population.CLUSTERS:
        return None
    if population is Population.OVERLAP and "propensity" not in latent:
        return None

    outcomes, means = ("y0", f"y{arm}"), ("mean0", f"mean{arm}")
    match population:
        case Population.SAMPLE:
            candidates = [outcomes]
        case Population.SAMPLE_COVARIATES:
            candidates = [means]
        case _:
            # Either serves, and the conditional means have less noise.
            candidates = [means, outcomes]
    for outcome_names in candidates:
        if latent.issuperset(outcome_names):
            return ReplicateTruth(partial(_value_on_rows, estimand, outcome_names, arm))
    return None


def _value_on_rows(
    estimand: CausalEstimand, outcome_names: tuple[str, ...], arm: int, batch: Batch
) -> Value:
    individuals = _ReplicateIndividuals(batch, outcome_names, arm)
    return Value(causal_value(estimand, individuals, weighted_mean)[:, 0])
