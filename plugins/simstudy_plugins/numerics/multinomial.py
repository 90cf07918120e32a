"""Multinomial logistic regression, a block at a time.

Of K classes the first is the reference, and each other has p coefficients of its own:

    g_k = exp(x'b_k) / sum_j exp(x'b_j),    b_0 = 0

Newton's method sees them end to end, as m = (K - 1) p coefficients.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import FitStatus, FloatArray
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.glm import NOT_CONVERGED, SEPARATION, SINGULAR
from simstudy_plugins.numerics.matrices import inverted, times
from simstudy_plugins.numerics.newton import Iterate, Likelihood, Solution, maximise
from simstudy_plugins.numerics.separation import describe_separation

#: The weight that an empty class starts with, so that its intercept is finite.
_LEAST_TOTAL = 1e-9


@attrs.frozen(eq=False)
class _Multinomial(Likelihood):
    """The log-likelihood, sum of w (sum_k y_k eta_k - log sum_k exp(eta_k)).

    The indicators y, the linear predictors and the means leave the reference out, so each is
    `(replicates, K - 1, n)`.
    """

    @property
    def gram(self) -> FloatArray:
        return _for_each_class(self.design.gram, self.response.shape[1])

    def linear_predictors(self, coefficients: FloatArray) -> FloatArray:
        """X b_k for each class but the reference, from `(replicates, m)`."""
        by_class = np.split(coefficients, self.response.shape[1], axis=1)
        return np.stack([self.design.linear_predictor(b) for b in by_class], axis=1)

    def cross_products(self, values: FloatArray) -> FloatArray:
        """X'v_k end to end: from `(replicates, K - 1, n)` to `(replicates, m)`."""
        return np.hstack([self.design.cross_product(v) for v in values.swapaxes(0, 1)])

    def weighted(self, values: FloatArray) -> FloatArray:
        """Values for each class, `(replicates, K - 1, n)`, times the rows' weights."""
        return values if self.weights is None else values * self.weights[:, None]

    def predict(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        linear = self.linear_predictors(coefficients)
        return linear, np.exp(linear - _log_total(linear))

    def value(self, linear: FloatArray, mean: FloatArray) -> FloatArray:
        terms = (self.response * linear).sum(axis=1, keepdims=True) - _log_total(linear)
        total: FloatArray = self.weighted(terms).sum(axis=(1, 2))
        return total

    def derivatives(self, mean: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The score X'W(y_k - g_k), and the information X'W g_j (1(j = k) - g_k) X."""
        replicates, others, _ = mean.shape
        p, weighted_mean = self.design.gram.shape[-1], self.weighted(mean)
        information = np.empty((replicates, others, p, others, p))
        for j, k in itertools.combinations_with_replacement(range(others), 2):
            block = self.design.weighted_gram(weighted_mean[:, j] * (float(j == k) - mean[:, k]))
            information[:, j, :, k] = information[:, k, :, j] = block
        score = self.cross_products(self.weighted(self.response - mean))
        return score, information.reshape(replicates, others * p, others * p)


def _log_total(linear: FloatArray) -> FloatArray:
    """log(1 + sum_k exp(eta_k)) without overflow, `(replicates, 1, n)`."""
    largest = np.maximum(linear.max(axis=1, keepdims=True), 0)
    total = np.exp(-largest) + np.exp(linear - largest).sum(axis=1, keepdims=True)
    log_total: FloatArray = largest + np.log(total)
    return log_total


def _for_each_class(matrices: FloatArray, count: int) -> FloatArray:
    """Block-diagonal matrices with `count` copies of each of these, `(replicates, p, p)`."""
    return np.asarray(np.kron(np.eye(count)[None], matrices), dtype=np.float64)


@attrs.frozen(eq=False, slots=False)
class MultinomialFit:
    """A multinomial logistic regression, fitted to each replicate of a block.

    Attributes:
        chances: Each row's chance g_k of each class, `(K, replicates, n)`.
        coefficients: Each b_k of the design's standardised columns, end to end, `(replicates, m)`.
        status: The replicates that failed or warned, and why. A failed one's numbers mean nothing.
    """

    chances: FloatArray
    coefficients: FloatArray
    status: FitStatus
    _likelihood: _Multinomial

    @cached_property
    def inverse_information(self) -> FloatArray:
        """That at the maximum. Newton's own is from a step earlier, and so has six digits."""
        _, information = self._likelihood.derivatives(self.chances[1:].swapaxes(0, 1))
        return inverted(information, self._likelihood.null)

    def influence(self, slopes: Sequence[FloatArray | None]) -> FloatArray:
        """Each row's first-order effect, through the coefficients, on a sum of the chances.

        `slopes` are the sum's derivatives s_k in each class's chance, where None is 0. They and
        the effect are `(replicates, n)`. With H the information, it is the row's score times
        H^-1 d, where the sum's gradient in b_k is d_k = X' g_k (s_k - sum_j g_j s_j).
        """
        likelihood, g = self._likelihood, self.chances
        weighted_slopes = np.zeros(g.shape)
        for k, slope in enumerate(slopes):
            if slope is not None:
                weighted_slopes[k] = g[k] * slope
        in_predictors = weighted_slopes[1:] - g[1:] * weighted_slopes.sum(axis=0)
        gradient = likelihood.cross_products(in_predictors.swapaxes(0, 1))
        direction = likelihood.linear_predictors(times(self.inverse_information, gradient))
        residuals = likelihood.weighted(likelihood.response - g[1:].swapaxes(0, 1))
        effect: FloatArray = (residuals * direction).sum(axis=1)
        return effect


def fit_multinomial(
    design: Design,
    codes: FloatArray,
    classes: int,
    weights: FloatArray | None = None,
    lenient: bool = False,
) -> MultinomialFit:
    """Fit every replicate of a block at once. The other arguments are those of `fit_glm`.

    `codes` are the rows' classes, from 0 to `classes - 1`, `(replicates, n)`.
    """
    _, null, is_singular = design.inverse_under(weights)
    weights = design.without_padding(weights)
    indicators = (codes[:, None] == np.arange(classes)[:, None]).astype(float)
    totals = indicators.sum(axis=2) if weights is None else times(indicators, weights)
    replicates = len(totals)

    status = FitStatus()
    report = status.warn if lenient else status.fail
    status.fail(np.broadcast_to(~design.is_finite, replicates), "a term is not finite")
    report((totals == 0).any(axis=1), "an arm is empty")
    report(is_singular, SINGULAR)
    if null is not None:
        null = _for_each_class(null, classes - 1)

    likelihood = _Multinomial(design, indicators[:, 1:], "logistic", weights, null=null)
    solution = maximise(likelihood, _intercepts_alone(totals, design.gram.shape[-1]))
    for replicate in np.flatnonzero(~solution.is_converged).tolist():
        messages = status.warnings if lenient else status.failures
        if replicate not in messages:
            messages[replicate] = _ending(likelihood, solution, replicate)

    linear = likelihood.linear_predictors(solution.coefficients)
    with_reference = np.stack([np.zeros_like(linear[:, 0]), *linear.swapaxes(0, 1)])
    chances = np.exp(with_reference - _log_total(linear)[:, 0])
    return MultinomialFit(chances, solution.coefficients, status, likelihood)


def _intercepts_alone(totals: FloatArray, p: int) -> Iterate:
    """The fit with no terms, from each class's total weight, `(replicates, K)`."""
    replicates, classes = totals.shape
    log_totals = np.log(np.maximum(totals, _LEAST_TOTAL))
    by_class = np.zeros((replicates, classes - 1, p))
    by_class[:, :, 0] = log_totals[:, 1:] - log_totals[:, :1]
    coefficients = by_class.reshape(replicates, -1)
    return Iterate(coefficients, np.zeros_like(coefficients), np.full(replicates, -np.inf))


def _ending(likelihood: Likelihood, solution: Solution, replicate: int) -> str:
    """Why a fit did not converge, with any terms that separate one class from the rest."""
    one = likelihood.take(np.array([replicate]))
    others = one.response[0]
    steps = np.split(solution.last_step[replicate], len(others))
    for y, step in zip([1 - others.sum(axis=0), *others], [-steps[0], *steps]):
        against_rest = Likelihood(one.design, y[None], "logistic", one.weights)
        if separation := describe_separation(against_rest, [step]):
            return separation
    return SEPARATION if solution.is_separated[replicate] else NOT_CONVERGED
