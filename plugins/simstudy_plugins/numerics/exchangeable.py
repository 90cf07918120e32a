"""Generalised estimating equations with an exchangeable correlation (Liang and Zeger, 1986).

With V the variance function, let Z = V^1/2 X, and e = V^-1/2 (y - mu) be Pearson's residuals. In a
cluster of m rows, the inverse of the working correlation is proportional to I - c 11', where
c = alpha / (1 + (m - 1) alpha). The coefficients solve

    sum over clusters of Z' (I - c 11') e = 0

The dispersion is the mean of e^2, and alpha the mean product of two rows of a cluster over that.
As in R's geepack, neither mean is corrected for the number of terms.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray
from simstudy_plugins.numerics.clusters import Clusters
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.families import Family, inverse_link, variance_function
from simstudy_plugins.numerics.glm import GlmFit, fit_glm
from simstudy_plugins.numerics.matrices import inverted, quadratic, times
from simstudy_plugins.numerics.rounding import predictor_rounding

_MOST_STEPS = 200
#: A fit that has not ended after this many steps is most often oscillating, so it takes half steps.
_FULL_STEPS = 25
#: The longest step in a logit or a logarithm, as a root mean square. Longer ones can run away.
_LONGEST_STEP = 0.5
#: A fit ends when a step moves the linear predictor by less than this many times its rounding.
_CONVERGED = 10
#: A working correlation with an eigenvalue under this is not positive definite.
_LEAST_EIGENVALUE = 1e-6
_IMPOSSIBLE = (
    "the estimated correlation is impossible for clusters of these sizes, so the working "
    "correlation is 0"
)


@attrs.frozen(eq=False)
class ExchangeableFit:
    """The equations' solution in each replicate of a block.

    Attributes:
        marginal: The model of the mean.
        correlation: alpha, `(replicates,)`.
        dispersion: `(replicates,)`.
        whitened: Least squares on rows that the working covariance makes independent. Its
            coefficients are 0, and its sandwich is that of the equations.
        whitened_residuals: The response of that, `(replicates, n)`.
    """

    marginal: GlmFit
    correlation: FloatArray
    dispersion: FloatArray
    whitened: GlmFit
    whitened_residuals: FloatArray


def fit_exchangeable(
    design: Design, y: FloatArray, family: Family, clusters: Clusters
) -> ExchangeableFit:
    """Fit the response `y`, `(replicates, n)`. A replicate that fails is named in the status."""
    independence = fit_glm(design, y, family)
    status = independence.status
    status.fail(~np.isfinite(y).all(axis=1), "the response is not finite")
    status.fail(clusters.counts < 2, "there is only one cluster")
    has_failed = np.isin(np.arange(len(y)), list(status.failures))

    equations = _Equations(design, y, family, clusters, predictor_rounding(family, y))
    solution = _solve(equations, independence.coefficients, ~has_failed)
    status.fail(
        ~has_failed & ~solution.is_converged & ~solution.is_impossible, "the fit did not converge"
    )
    status.warn(solution.is_impossible, _IMPOSSIBLE)

    # A failed fit may hold anything, and must not stop the whole block's linear algebra.
    coefficients = np.where(solution.is_converged[:, None], solution.coefficients, 0)
    coefficients[solution.is_impossible] = independence.coefficients[solution.is_impossible]
    residuals = equations.residuals(coefficients)
    correlation = np.where(solution.is_converged, equations.correlation(residuals), 0)
    whitened, whitened_residuals = equations.whitened(residuals, correlation)
    return ExchangeableFit(
        GlmFit(design, family, coefficients, whitened.inverse, status),
        correlation,
        residuals.sum_of_squares / design.sizes,
        GlmFit(whitened, "linear", np.zeros_like(coefficients), whitened.inverse, status),
        whitened_residuals,
    )


class _Residuals(NamedTuple):
    """V^1/2 and e, each `(replicates, n)`; e's totals, `(replicates, G)`; and sum(e^2)."""

    sd: FloatArray
    pearson: FloatArray
    totals: FloatArray
    sum_of_squares: FloatArray


@attrs.frozen(eq=False)
class _Equations:
    """The data of a block. `rounding` bounds that of the linear predictor, `(replicates,)`."""

    design: Design
    y: FloatArray
    family: Family
    clusters: Clusters
    rounding: FloatArray

    def residuals(self, coefficients: FloatArray) -> _Residuals:
        mean = inverse_link(self.family, self.design.linear_predictor(coefficients))
        sd = np.sqrt(variance_function(self.family, mean))
        # Where a mean has rounded to the response itself, the residual is 0 and not 0 / 0.
        pearson = np.divide(self.y - mean, sd, out=np.zeros_like(mean), where=self.y != mean)
        if self.design.present is not None:
            pearson *= self.design.present
        return _Residuals(sd, pearson, self.clusters.totals(pearson), np.vecdot(pearson, pearson))

    def correlation(self, residuals: _Residuals) -> FloatArray:
        """alpha, `(replicates,)`. It is 0 where there is no pair of rows, or no residual."""
        m = self.clusters.size_table
        pairs = np.vecdot(m, m - 1)
        dispersion = residuals.sum_of_squares / self.design.sizes
        products = np.vecdot(residuals.totals, residuals.totals) - residuals.sum_of_squares
        is_estimable = (pairs > 0) & (dispersion > self.rounding**2)
        return np.where(is_estimable, products / pairs / dispersion, 0)

    def is_impossible(self, alpha: FloatArray) -> BoolArray:
        """Whether the largest cluster's working correlation is not positive definite."""
        largest = self.clusters.size_table.max(axis=1)
        is_impossible: BoolArray = (
            np.minimum(1 - alpha, 1 + (largest - 1) * alpha) < _LEAST_EIGENVALUE
        )
        return is_impossible

    def step(self, residuals: _Residuals, alpha: FloatArray) -> FloatArray:
        """Fisher's scoring step in the coefficients, `(replicates, p)`."""
        c = alpha[:, None] / (1 + (self.clusters.size_table - 1) * alpha[:, None])
        z = self.design.matrix * residuals.sd[:, None]
        z_totals = self.clusters.column_totals(z)
        weighted_totals = z_totals.mT * c[:, None]
        information = z @ z.mT - weighted_totals @ z_totals
        score = times(z, residuals.pearson) - times(weighted_totals, residuals.totals)
        return times(inverted(information, self.design.null), score)

    def length(self, step: FloatArray) -> FloatArray:
        """The root mean square change that a step makes in the linear predictor."""
        return np.sqrt(np.abs(quadratic(self.design.gram, step)) / self.design.sizes)

    def whitened(self, residuals: _Residuals, alpha: FloatArray) -> tuple[Design, FloatArray]:
        """Z and e, times the root of I - c 11'. That takes away a part of each cluster's mean."""
        m, alpha = np.maximum(self.clusters.size_table, 1), alpha[:, None]
        removed = (1 - np.sqrt((1 - alpha) / (1 + (m - 1) * alpha))) / m
        z = self.design.matrix * residuals.sd[:, None]
        z -= self.clusters.columns_in_each_row(removed[:, :, None] * self.clusters.column_totals(z))
        pearson = residuals.pearson - self.clusters.in_each_row(removed * residuals.totals)
        return attrs.evolve(self.design, matrix=z, gram=z @ z.mT), pearson

    def take(self, which: BoolArray) -> _Equations:
        return _Equations(
            self.design.take(which),
            self.y[which],
            self.family,
            self.clusters.take(which),
            self.rounding[which],
        )


class _Solution(NamedTuple):
    """The last coefficients, `(replicates, p)`, and how each replicate's iteration ended."""

    coefficients: FloatArray
    is_converged: BoolArray
    is_impossible: BoolArray


def _solve(equations: _Equations, start: FloatArray, is_wanted: BoolArray) -> _Solution:
    """Estimate alpha and take a step, in turn. A replicate leaves the block when it is done."""
    solution = _Solution(start.copy(), np.zeros_like(is_wanted), np.zeros_like(is_wanted))
    running, stays = np.arange(len(start)), is_wanted
    for steps_taken in range(_MOST_STEPS):
        if not stays.any():
            break
        if not stays.all():
            running, equations = running[stays], equations.take(stays)
        residuals = equations.residuals(solution.coefficients[running])
        alpha = equations.correlation(residuals)
        is_impossible = equations.is_impossible(alpha)
        step = equations.step(residuals, np.where(is_impossible, 0, alpha))
        length = equations.length(step)
        is_converged = (length <= _CONVERGED * equations.rounding) & ~is_impossible

        if equations.family != "linear":
            step /= np.maximum(length / _LONGEST_STEP, 1)[:, None]
        solution.coefficients[running] += step if steps_taken < _FULL_STEPS else step / 2
        solution.is_converged[running] = is_converged
        solution.is_impossible[running] = is_impossible
        stays = ~is_converged & ~is_impossible & np.isfinite(step).all(axis=1)
    return solution
