"""Maximum likelihood for generalised linear models with canonical links, a block at a time."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.interfaces import FitStatus, FloatArray
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.families import Family, inverse_link, variance_function
from simstudy_plugins.numerics.matrices import times
from simstudy_plugins.numerics.newton import Iterate, Likelihood, Solution, maximise, nearer_start
from simstudy_plugins.numerics.separation import describe_separation

__all__ = [
    "NOT_CONVERGED",
    "SEPARATION",
    "SINGULAR",
    "Family",
    "GlmFit",
    "fit_glm",
    "fluctuate",
    "inverse_link",
    "variance_function",
]

SEPARATION = "separation: the covariates predict some responses perfectly"
NOT_CONVERGED = "the fit did not converge"
SINGULAR = "singular design: too few rows, or a term that does not vary among them"

#: How near a starting mean may come to the edge of its range.
_EDGE = 1e-9
#: The largest R-squared at which the discriminant's slopes are trusted as a start.
_MOST_R_SQUARED = 0.5


@attrs.frozen(eq=False)
class GlmFit:
    """A generalised linear model, fitted to each replicate of a block.

    Attributes:
        design: The design X that it was fitted on.
        family: `linear`, `logistic` or `poisson`.
        coefficients: Those of the design's standardised columns, `(replicates, p)`.
            `design.coefficient` gives the contrast for a term's own coefficient.
        status: The replicates that failed or warned, and why. A failed one's numbers mean nothing.
    """

    design: AnyDesign
    family: Family
    coefficients: FloatArray
    _inverse: FloatArray | Solution
    status: FitStatus

    @property
    def inverse_information(self) -> FloatArray:
        """That of X'WV(mu)X, `(replicates, p, p)`.

        Times the dispersion, it is the coefficients' classical covariance. A `CategoryDesign`
        keeps it in blocks, and `design.inverse_times` multiplies by it in either form.
        """
        return self._inverse.inverse if isinstance(self._inverse, Solution) else self._inverse

    def mean(self, design: AnyDesign | None = None) -> FloatArray:
        """The fitted means, `(replicates, n)`, or those at a `design` made by `Design.at`."""
        if design is None:
            design = self.design
        return inverse_link(self.family, design.linear_predictor(self.coefficients))


def fit_glm(
    design: AnyDesign,
    response: FloatArray,
    family: Family,
    weights: FloatArray | None = None,
    lenient: bool = False,
) -> GlmFit:
    """Fit a generalised linear model to every replicate of a block at once.

    A replicate that cannot be fitted raises nothing, and is named in the fit's `status`:

        fit = fit_glm(design_of(["W1", "W2"], batch), batch.treatment, "logistic")
        propensity = fit.mean()             # (replicates, n)
        status.include(fit.status)

    Args:
        design: From `design_of`, `coded_design_of` or `Design.of_terms`. It has an intercept.
        response: `(replicates, n)`. A logistic response may be anywhere in [0, 1].
        family: `linear`, `logistic` or `poisson`, each with its canonical link.
        weights: The rows' weights, `(replicates, n)`, where 0 leaves a row out. With the design
            and response of one data set, there is one fit for each row of `weights`.
        lenient: Warn, and do not fail, on separation, a singular design or no convergence.
    """
    status = FitStatus()
    replicates = len(response) if weights is None else max(len(response), len(weights))
    status.fail(np.broadcast_to(~design.is_finite, replicates), "a term is not finite")
    inverse, null, is_singular = design.inverse_under(weights)
    report = status.warn if lenient else status.fail
    report(is_singular, SINGULAR)

    weights = design.without_padding(weights)
    least_squares = _LeastSquares.fit(design, response, weights, inverse)
    if family == "linear":
        return GlmFit(design, family, least_squares.coefficients, inverse, status)

    start = _logistic_start if family == "logistic" else _poisson_start
    likelihood = Likelihood(design, response, family, weights, null=null)
    are_resamples = weights is not None and design.is_shared(weights)
    nearer = nearer_start(likelihood, start(least_squares), gives_errors=not are_resamples)
    solution = maximise(likelihood, nearer)
    _report_ending(likelihood, solution, status, lenient)
    return GlmFit(design, family, solution.coefficients, solution, status)


def fluctuate(
    columns: Sequence[FloatArray],
    response: FloatArray,
    weights: FloatArray | None,
    offset: FloatArray,
    status: FitStatus,
    lenient: bool,
    present: FloatArray | None = None,
) -> FloatArray:
    """TMLE's fluctuation: epsilon in logit E(response) = offset + sum_k epsilon_k column_k.

    The arrays are `(replicates, n)`, and epsilon is `(replicates, columns)`. A fit that separates
    or does not converge is added to `status`, as a warning if `lenient` and otherwise as a failure.
    `present` is that of a padded block.
    """
    design = Design.of_columns(columns, present)
    zero = np.zeros(design.centre.shape)
    start = Iterate(coefficients=zero, step=zero, to_beat=np.full(len(zero), -np.inf))
    likelihood = Likelihood(design, response, "logistic", design.without_padding(weights), offset)
    solution = maximise(likelihood, nearer_start(likelihood, start, gives_errors=False))
    _report_ending(likelihood, solution, status, lenient)
    return times(design.transform, solution.coefficients)


def _report_ending(
    likelihood: Likelihood, solution: Solution, status: FitStatus, lenient: bool
) -> None:
    messages = status.warnings if lenient else status.failures
    for replicate in np.flatnonzero(~solution.is_converged).tolist():
        if replicate in messages:
            continue
        # The steps point to a maximum at infinity, and under complete separation so does the fit.
        directions = solution.last_step[replicate], solution.coefficients[replicate]
        separation = describe_separation(likelihood.take(np.array([replicate])), directions)
        unexplained = SEPARATION if solution.is_separated[replicate] else NOT_CONVERGED
        messages[replicate] = separation or unexplained


@attrs.frozen(eq=False)
class _LeastSquares:
    """Weighted least squares of the response less its mean, which loses no digits to that mean.

    Attributes:
        total_weight: `(replicates,)`.
        mean: The response's weighted mean, `(replicates,)`.
        cross_product: X'W(y - mean), `(replicates, p)`.
        slopes: The coefficients for y - mean, `(replicates, p)`.
    """

    total_weight: FloatArray
    mean: FloatArray
    cross_product: FloatArray
    slopes: FloatArray

    @classmethod
    def fit(
        cls,
        design: AnyDesign,
        response: FloatArray,
        weights: FloatArray | None,
        inverse: FloatArray,
    ) -> _LeastSquares:
        if weights is None:
            total_weight = np.full(len(response), float(response.shape[-1]))
            mean = response.sum(axis=1) / total_weight
            cross_product = design.cross_product(response - mean[:, None])
        else:
            totals = np.vecdot(weights, np.ones(weights.shape[1]))
            total_weight = np.maximum(totals, 1e-300)  # An arm may be empty.
            mean = np.vecdot(weights, response) / total_weight
            deviations = response - mean[:, None]
            deviations *= weights
            cross_product = design.cross_product(deviations)
        return cls(total_weight, mean, cross_product, design.inverse_times(inverse, cross_product))

    @property
    def coefficients(self) -> FloatArray:
        """Those for the response itself, `(replicates, p)`."""
        coefficients = self.slopes.copy()
        coefficients[:, 0] += self.mean
        return coefficients


def _poisson_start(least_squares: _LeastSquares) -> Iterate:
    """Newton's first step from the model with an intercept alone, which least squares gives."""
    mean = np.maximum(least_squares.mean, _EDGE)
    intercept = np.log(mean)
    step = least_squares.slopes / mean[:, None]
    log_likelihood = least_squares.total_weight * mean * (intercept - 1)
    return _from_intercept(intercept, step, log_likelihood)


def _logistic_start(least_squares: _LeastSquares) -> Iterate:
    """Linear discriminant analysis, which is right for normal covariates and saves an iteration."""
    mean = np.clip(least_squares.mean, _EDGE, 1 - _EDGE)
    variance = mean * (1 - mean)
    explained = np.vecdot(least_squares.slopes, least_squares.cross_product)
    r_squared = np.minimum(explained / (least_squares.total_weight * variance), _MOST_R_SQUARED)

    step = least_squares.slopes / variance[:, None]
    step /= 1 - r_squared[:, None]
    step[:, 0] -= np.clip((0.5 - mean) * r_squared / (variance * (1 - r_squared)), -1, 1)
    intercept = np.log(mean / (1 - mean))
    log_likelihood = least_squares.total_weight * (mean * intercept + np.log1p(-mean))
    return _from_intercept(intercept, step, log_likelihood)


def _from_intercept(intercept: FloatArray, step: FloatArray, log_likelihood: FloatArray) -> Iterate:
    """One `step` away from the model with an intercept alone, whose likelihood it must beat."""
    coefficients = step.copy()
    coefficients[:, 0] += intercept
    return Iterate(coefficients, step, to_beat=log_likelihood)
