"""The `matching` estimator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import (
    Batch,
    Count,
    Estimand,
    Estimates,
    FloatArray,
    InputError,
    IntArray,
    Request,
    Schema,
)
from simstudy_plugins.causal import (
    CausalEstimator,
    Contrast,
    NuisanceOptions,
    Population,
    Target,
    Weights,
)
from simstudy_plugins.causal.estimands import CausalEstimand
from simstudy_plugins.causal.estimator import check_clusters
from simstudy_plugins.causal.nuisance import adjustment_set
from simstudy_plugins.causal.target import outcome_rounding
from simstudy_plugins.estimators.fitted_score import Smooth, smooth
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.oracle import Oracle
from simstudy_plugins.learners.rowwise import standardiser
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE
from simstudy_plugins.numerics.neighbors import Neighbors
from simstudy_plugins.numerics.rounding import without_noise
from simstudy_plugins.numerics.series import held_out_predictions, polynomial_bases

#: Keeps a propensity's logit finite.
_EDGE = 1e-12
#: A polynomial for an arm's mean outcome has at least this many of its rows for each term.
_ROWS_PER_TERM = 3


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
        correction: For every row, the regression that corrects the bias, or else 0, `(n,)`.
    """

    differences: FloatArray
    variances: FloatArray
    uses: FloatArray
    squared_uses: FloatArray
    correction: FloatArray


class _MatchedData(NamedTuple):
    """One data set, after matching.

    Attributes:
        coordinates: What the rows are matched on, before it is standardised, `(n, p)`.
        y: The outcomes, `(n,)`.
        arms: The rows of the controls, and of the treated.
        matched: By arm, the matches of the treated, and then for the ATE those of the controls.
    """

    coordinates: FloatArray
    y: FloatArray
    arms: list[Neighbors]
    matched: Mapping[int, _Matched]

    @property
    def is_att(self) -> bool:
        return len(self.matched) == 1

    @property
    def effects(self) -> FloatArray:
        """The matched effects t_i, of the treated and then of any controls."""
        by_arm = [x.differences if arm else -x.differences for arm, x in self.matched.items()]
        return np.concatenate(by_arm)


@attrs.frozen(kw_only=True)
class Matching(CausalEstimator):
    """Nearest neighbours with replacement and ties kept (Abadie and Imbens, 2006 and 2011).

    As in R's Matching package, the estimate t is the mean of the N matched effects t_i, and

        variance = [sum (t_i - t)^2 + sum c_i s_i^2] / N^2

    Here s_i^2 is the variance of a row's outcome, and c_i grows with its use as a match: it is
    K^2 - K' for the ATT, and K^2 - K' + 2 K for the ATE.

    With `resamples` the matches are held fixed, and the terms of its linear form are resampled
    (Otsu and Rai, 2017).

    Attributes:
        distance: Match on the standardised `covariates`, or on the fitted `propensity`.
        neighbors: The number of matches for each row.
        bias_correction: Adjust each match by a linear regression on the covariates.
        se: `heteroskedastic` takes s_i^2 from a row's nearest rows in its own arm, and
            `homoskedastic` one value for all. Both take a propensity as known. `fitted_score`
            allows for a `glm`'s fit (Abadie and Imbens, 2016), and is the default with one.
    """

    populations = CausalEstimator.populations - {Population.CLUSTERS}
    contrasts = frozenset({Contrast.DIFFERENCE})

    models: MatchingOptions = MatchingOptions()
    distance: Literal["covariates", "propensity"] = "covariates"
    neighbors: Count = 1
    bias_correction: bool = False
    se: Literal["heteroskedastic", "homoskedastic", "fitted_score"] | None = None

    def estimate(self, target: Target) -> Estimates:
        batch = target.batch
        value, se = np.full((2, len(batch)), np.nan)
        variation, residuals = np.zeros((2, *batch.shape))
        for position, data in self._matched_data(target):
            value[position] = data.effects.mean()
            if self._error_kind == "fitted_score":
                score = logit(data.coordinates[:, 0].clip(_EDGE, 1 - _EDGE))
                variation[position], residuals[position] = _terms(data, partial(smooth, score))
            else:
                se[position] = self._known_score_error(data)
        if self._error_kind == "fitted_score":
            terms = variation + residuals + self._through_fit(target, residuals)
            se = np.linalg.norm(terms, axis=1)
        return without_noise(Estimates(value, se, status=target.status), outcome_rounding(batch))

    def linear_form(self, batch: Batch, request: Request) -> Mapping[str, FloatArray]:
        forms = {}
        for estimand in request.estimands:
            assert isinstance(estimand, CausalEstimand)
            form = np.full(batch.shape, np.nan)
            for position, data in self._matched_data(Target(batch, estimand, 0)):
                units = np.arange(batch.n)
                if "cluster" in batch.schema.roles:
                    units = np.unique(batch.role("cluster")[position], return_inverse=True)[1]
                terms = _series_terms(data, units)
                form[position] = data.effects.mean() + batch.n * (terms - terms.mean())
            forms[estimand.name] = form
        return forms

    def _matched_data(self, target: Target) -> Iterator[tuple[int, _MatchedData]]:
        """Each replicate that can be matched, with its position. The others are failed."""
        batch = target.batch
        self.check_arms(target, (0, 1))
        smaller_arm = np.minimum(target.in_arm(0).sum(axis=1), target.in_arm(1).sum(axis=1))
        target.status.fail(smaller_arm < 2, "an arm has one row")
        if "cluster" in batch.schema.roles:
            check_clusters(target)
        covariates = batch.matrix(adjustment_set(batch.schema, self.models.covariates))
        coordinates = covariates
        if self.distance == "propensity":
            coordinates = self.fits(target).propensity[:, None]
        elif not covariates.shape[1]:  # With nothing to match on, every row ties.
            coordinates = np.zeros((len(batch), 1, batch.n))

        matched_arms = (1,) if target.is_arm(1) else (1, 0)
        for position in range(len(batch)):
            if position in target.status.failures:
                continue
            x = standardiser(coordinates[position].T)(coordinates[position].T)
            y = target.outcome[position]
            arms = [Neighbors.of(x, np.flatnonzero(target.in_arm(a)[position])) for a in (0, 1)]
            matched = {
                arm: self._match(arms[arm], arms[1 - arm], covariates[position].T, y)
                for arm in matched_arms
            }
            yield position, _MatchedData(coordinates[position].T, y, arms, matched)

    def _through_fit(self, target: Target, residuals: FloatArray) -> FloatArray:
        """Each row's effect through the fitted score, `(replicates, n)`.

        Given the score, a row's expected weight as a match is its inverse probability weight. So
        the estimate's derivative in the coefficients is that of these weights on the residuals.
        """
        fits = self.fits(target)
        control, treated = (
            Weights(target, fits.propensity, arm).fit_influence(
                fits, residuals * target.in_arm(arm)
            )
            for arm in (0, 1)
        )
        return control + treated

    def _known_score_error(self, data: _MatchedData) -> float:
        """The error of Abadie and Imbens (2006)."""
        _, y, arms, matched = data
        t = data.effects
        deviations = ((t - t.mean()) ** 2).sum()
        match_variances = sum(matches.variances.sum() for matches in matched.values())
        s2 = np.full(len(y), (deviations + match_variances) / (2 * len(t)))
        c = np.zeros(len(y))
        for arm, matches in matched.items():
            other = arms[1 - arm]
            c[other.rows] = matches.uses**2 - matches.squared_uses
            if not data.is_att:
                c[other.rows] += 2 * matches.uses
            if self._error_kind == "heteroskedastic":
                s2[other.rows] = _local_variances(other, y)
        return float(np.sqrt(deviations + c @ s2) / len(t))

    def _match(
        self, own: Neighbors, other: Neighbors, covariates: FloatArray, y: FloatArray
    ) -> _Matched:
        matches = other.nearest(own.points, self.neighbors)
        match_count = np.bincount(matches.query, other.counts[matches.point])

        def uses(power: int) -> FloatArray:
            by_pair = (own.counts / match_count**power)[matches.query]
            by_point = np.bincount(matches.point, by_pair, len(other.counts))
            return by_point[other.point_of].astype(float)

        correction = np.zeros(len(y))
        if self.bias_correction:
            correction = _linear_fit(covariates, y, other.rows, uses(1))
        y = y - correction
        moments = other.moments(matches, y)
        differences = y[own.rows] - moments.mean[own.point_of]
        return _Matched(differences, moments.variance[own.point_of], uses(1), uses(2), correction)

    @property
    def takes_weights(self) -> bool:
        return False

    @property
    def is_smooth(self) -> bool:
        # Resamples do not reproduce how often a row is a match (Abadie and Imbens, 2008).
        return False

    def load(self) -> None:
        import scipy.spatial  # noqa: F401

        super().load()

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return super().columns(schema) + adjustment_set(schema, self.models.covariates)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if "cluster" in schema.roles:
            cause = "matching's own errors do not allow for clusters"
            raise InputError(f'{cause}; add "resamples: 200", or else {CLUSTER_ADVICE}')
        return [*self._facts(schema, estimands), f"se: {self._error_kind}"]

    def describe_linear_form(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if not self._matches_on_known_values:
            raise InputError(
                "the bootstrap gives wrong errors for matching on a fitted propensity; "
                'use its own errors, or "distance: covariates"',
                "resamples",
            )
        if self.se is not None:
            raise InputError('"resamples" gives the error, so remove "se"', "se")
        return ["with the matches held fixed", *self._facts(schema, estimands)]

    def _facts(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        model_facts = super().describe(schema, estimands)
        self._check_error_kind()
        facts = [f"distance: {self.distance}", f"neighbors: {self.neighbors}"]
        if self.distance == "propensity":
            return [*model_facts, *facts]
        if self.models.propensity_model != Glm():
            raise InputError('a propensity model needs "distance: propensity"', "propensity_model")
        return [f"covariates: {', '.join(adjustment_set(schema, self.models.covariates))}", *facts]

    @property
    def _matches_on_known_values(self) -> bool:
        return self.distance == "covariates" or isinstance(self.models.propensity_model, Oracle)

    @property
    def _error_kind(self) -> str:
        return self.se or ("heteroskedastic" if self._matches_on_known_values else "fitted_score")

    def _check_error_kind(self) -> None:
        if self._error_kind != "fitted_score":
            return
        if self.distance != "propensity":
            raise InputError('"se: fitted_score" needs "distance: propensity"', "se")
        if not self.models.is_parametric:
            raise InputError(
                "no error is known for matching on a flexible propensity; use a glm, or write "
                '"se: heteroskedastic" to take the score as known',
                "propensity_model",
            )


def _terms(
    data: _MatchedData, regress: Callable[[FloatArray, IntArray], Smooth]
) -> tuple[FloatArray, FloatArray]:
    """Each row's term for the effect's variation, and its weighted residual, each `(n,)`.

    Together they add up to the estimate's error, where what it matches on is known.
    `regress(y, rows)` fits an arm's mean outcome, given that.
    """
    _, y, arms, matched = data
    t = data.effects
    means, residuals = {1: y}, np.zeros(len(y))
    for arm, matches in matched.items():
        rows = arms[1 - arm].rows
        fit = regress(y - matches.correction, rows)
        means[1 - arm] = matches.correction + fit.means
        weights = matches.uses if data.is_att else 1 + matches.uses
        residuals[rows] = (-weights if arm else weights) * fit.residuals
    variation = means[1] - means[0] - t.mean()
    if data.is_att:
        variation[arms[0].rows] = 0
    return variation / len(t), residuals / len(t)


def _series_terms(data: _MatchedData, units: IntArray) -> FloatArray:
    """The terms of Otsu and Rai (2017), `(n,)`, with polynomials for the arms' mean outcomes.

    An error in those means only adds to the terms' variance, so the degree is that with the least.
    """

    def regress(basis: FloatArray, y: FloatArray, rows: IntArray) -> Smooth:
        means = held_out_predictions(basis, y, rows, units)
        return Smooth(means, (y - means)[rows])

    x = standardiser(data.coordinates)(data.coordinates)
    smaller_arm = min(len(data.arms[1 - arm].rows) for arm in data.matched)
    by_degree = []
    for basis in polynomial_bases(x, smaller_arm // _ROWS_PER_TERM):
        variation, residuals = _terms(data, partial(regress, basis))
        by_degree.append(variation + residuals)
    return min(by_degree, key=lambda terms: float(terms.var()))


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
