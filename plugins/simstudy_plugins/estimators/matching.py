"""The `matching` estimator."""

from __future__ import annotations

from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import Count, Estimand, Estimates, FloatArray, InputError, IntArray, Schema
from simstudy_plugins.causal import CausalEstimator, Contrast, NuisanceOptions, Population, Target
from simstudy_plugins.causal.nuisance import adjustment_set
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.rowwise import standardiser
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE
from simstudy_plugins.numerics.neighbors import Neighbors


class MatchingOptions(NuisanceOptions):
    """The propensity model, for matching on the propensity."""

    omitted = ("outcome_model", "pooled", "clip")


class _Matched(NamedTuple):
    """One arm's rows, matched to those of the other arm.

    Attributes:
        differences: Each row's outcome less the mean of its matches', `(size,)`.
        variances: The variance of the outcomes of each row's matches, `(size,)`.
        uses: K, how often each row of the other arm is used, counting 1 / m as one of m matches.
        squared_uses: K', the same with 1 / m^2.
    """

    differences: FloatArray
    variances: FloatArray
    uses: FloatArray
    squared_uses: FloatArray


@attrs.frozen(kw_only=True)
class Matching(CausalEstimator):
    """Nearest neighbours with replacement and ties kept (Abadie and Imbens, 2006 and 2011).

    As in R's Matching package, the estimate t is the mean of the N matched effects t_i, and

        variance = [sum (t_i - t)^2 + sum c_i s_i^2] / N^2

    Here s_i^2 is the variance of a row's outcome, and c_i grows with its use as a match: it is
    K^2 - K' for the ATT, and K^2 - K' + 2 K for the ATE.

    Attributes:
        distance: Match on the standardised `covariates`, or on the fitted `propensity`.
        neighbors: The number of matches for each row.
        bias_correction: Adjust each match by a linear regression on the covariates.
        se: `heteroskedastic` takes s_i^2 from a row's nearest rows in its own arm, and
            `homoskedastic` one value for all.
    """

    populations = CausalEstimator.populations - {Population.CLUSTERS}
    contrasts = frozenset({Contrast.DIFFERENCE})

    models: MatchingOptions = MatchingOptions()
    distance: Literal["covariates", "propensity"] = "covariates"
    neighbors: Count = 1
    bias_correction: bool = False
    se: Literal["heteroskedastic", "homoskedastic"] = "heteroskedastic"

    def estimate(self, target: Target) -> Estimates:
        batch = target.batch
        self.check_arms(target, (0, 1))
        smaller_arm = np.minimum(target.in_arm(0).sum(axis=1), target.in_arm(1).sum(axis=1))
        target.status.fail(smaller_arm < 2, "an arm has one row")
        covariates = batch.matrix(adjustment_set(batch.schema, self.models.covariates))
        coordinates = covariates
        if self.distance == "propensity":
            coordinates = self.fits(target).propensity[:, None]
        elif not covariates.shape[1]:  # With nothing to match on, every row ties.
            coordinates = np.zeros((len(batch), 1, batch.n))

        value, se = np.full((2, len(batch)), np.nan)
        for position in range(len(batch)):
            if position not in target.status.failures:
                x = standardiser(coordinates[position].T)(coordinates[position].T)
                arms = [Neighbors.of(x, np.flatnonzero(target.in_arm(a)[position])) for a in (0, 1)]
                value[position], se[position] = self._estimate_one(
                    arms, covariates[position].T, target.outcome[position], target.is_arm(1)
                )
        return Estimates(value, se, status=target.status)

    def _estimate_one(
        self, arms: list[Neighbors], covariates: FloatArray, y: FloatArray, is_att: bool
    ) -> tuple[float, float]:
        """The estimate and its error on one data set: `(n, p)` covariates and `(n,)` outcomes."""
        matched_arms = (1,) if is_att else (1, 0)
        effects, match_variances, c = [], [], np.zeros(len(y))
        for arm in matched_arms:
            other = arms[1 - arm]
            matched = self._match(arms[arm], other, covariates, y)
            effects.append(matched.differences if arm else -matched.differences)
            match_variances.append(matched.variances)
            c[other.rows] = matched.uses**2 - matched.squared_uses
            if not is_att:
                c[other.rows] += 2 * matched.uses
        t = np.concatenate(effects)
        deviations = ((t - t.mean()) ** 2).sum()

        s2 = np.full(len(y), (deviations + np.concatenate(match_variances).sum()) / (2 * len(t)))
        if self.se == "heteroskedastic":
            for arm in matched_arms:
                s2[arms[1 - arm].rows] = _local_variances(arms[1 - arm], y)
        return t.mean(), np.sqrt(deviations + c @ s2) / len(t)

    def _match(
        self, own: Neighbors, other: Neighbors, covariates: FloatArray, y: FloatArray
    ) -> _Matched:
        matches = other.nearest(own.points, self.neighbors)
        match_count = np.bincount(matches.query, other.counts[matches.point])

        def uses(power: int) -> FloatArray:
            by_pair = (own.counts / match_count**power)[matches.query]
            by_point = np.bincount(matches.point, by_pair, len(other.counts))
            return by_point[other.point_of].astype(float)

        if self.bias_correction:
            y = y - _linear_fit(covariates, y, other.rows, uses(1))
        moments = other.moments(matches, y)
        differences = y[own.rows] - moments.mean[own.point_of]
        return _Matched(differences, moments.variance[own.point_of], uses(1), uses(2))

    @property
    def takes_weights(self) -> bool:
        return False

    def load(self) -> None:
        import scipy.spatial  # noqa: F401

        super().load()

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return super().columns(schema) + adjustment_set(schema, self.models.covariates)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if "cluster" in schema.roles:
            raise InputError(f"matching's errors do not allow for clusters; {CLUSTER_ADVICE}")
        model_facts = super().describe(schema, estimands)
        facts = [f"distance: {self.distance}", f"neighbors: {self.neighbors}", f"se: {self.se}"]
        if self.distance == "propensity":
            return [*model_facts, *facts]
        if self.models.propensity_model != Glm():
            raise InputError('a propensity model needs "distance: propensity"', "propensity_model")
        return [f"covariates: {', '.join(adjustment_set(schema, self.models.covariates))}", *facts]


def _local_variances(arm: Neighbors, y: FloatArray) -> FloatArray:
    """The sample variance of the outcomes of each row and its nearest rows in the arm."""
    moments = arm.moments(arm.nearest(arm.points, 2), y)
    return (moments.variance * moments.size / (moments.size - 1))[arm.point_of]


def _linear_fit(
    covariates: FloatArray, y: FloatArray, rows: IntArray, weights: FloatArray
) -> FloatArray:
    """A linear regression on some rows, with these weights, predicted for every row, `(n,)`."""
    x = np.column_stack([np.ones(len(y)), standardiser(covariates)(covariates)])
    root = np.sqrt(weights)
    slopes = np.linalg.lstsq(x[rows] * root[:, None], y[rows] * root, rcond=1e-9)[0]
    return np.asarray(x @ slopes)
