"""The linear model with a random intercept for each cluster, by REML, a block at a time.

    y = X b + u[cluster] + e,     var(u) = gamma sigma^2,     var(e) = sigma^2

Each row of [X y] is its cluster's mean plus a deviation. Generalised least squares weighs the
deviations by 1, and the means of a cluster of m rows by w = m / (1 + gamma m), so one pass over the
rows serves every gamma. With A the weighted X'X, R the weighted residual sum of squares and
N - p the residual degrees of freedom, gamma minimises the profiled deviance

    D = sum(log(1 + gamma m)) + log|A| + (N - p) log R
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FitStatus, FloatArray
from simstudy_plugins.numerics.clusters import Clusters
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.glm import GlmFit, fit_glm
from simstudy_plugins.numerics.influence import StandardError
from simstudy_plugins.numerics.matrices import inverted, quadratic, times
from simstudy_plugins.numerics.rounding import rounding_error

#: The search is over t = log(1 + gamma mean(m)), in which D is convex for equal clusters. For
#: unequal ones it may have two minima, so the search begins at the best of these.
_GRID = np.array([0, 0.2, 0.5, 1, 1.6, 2.4, 3.5, 5, 8, 12, 18, 26])
_MOST_STEPS = 60
#: A step in t this short ends the search.
_CONVERGED = 1e-9
#: The terms determine the clusters if they leave less than this of them, for each row.
_DETERMINED = 1e-9


@attrs.frozen(eq=False)
class RandomInterceptFit:
    """A random-intercept model, fitted to each replicate of a block.

    Attributes:
        fixed: The fixed effects. Their `inverse_information` is that of A.
        profile: The deviance at its minimum.
    """

    fixed: GlmFit
    profile: _Profile

    @property
    def residual_variance(self) -> FloatArray:
        """sigma^2 = R / (N - p), `(replicates,)`."""
        return self.profile.sum_of_squares / self.profile.data.residual_df

    @property
    def cluster_variance(self) -> FloatArray:
        """gamma sigma^2, `(replicates,)`."""
        return self.profile.gamma * self.residual_variance

    def error(self, contrast: FloatArray) -> StandardError:
        """That of c'b, on Satterthwaite's df from the observed information, as in R's lmerTest.

        With v = sigma^2 c'A^-1 c, and derivatives in gamma,

            1 / df = 1 / (N - p) + (log v)'^2 / D''

        Where gamma is 0 the fit is least squares, and the second term is left out.
        """
        profile = self.profile
        direction = times(profile.inverse, contrast)
        unscaled = np.vecdot(direction, contrast)
        through_a = np.vecdot(profile.w**2, times(profile.data.x_means, direction) ** 2)
        log_slope = through_a / unscaled + profile.log_sum_of_squares_slope
        from_gamma = np.where(profile.gamma > 0, log_slope**2 / profile.curvature, 0)
        df = 1 / (1 / profile.data.residual_df + from_gamma)
        return StandardError(np.sqrt(self.residual_variance * unscaled), df)


def fit_random_intercept(design: Design, y: FloatArray, clusters: Clusters) -> RandomInterceptFit:
    """Fit the response `y`, `(replicates, n)`. A replicate that fails is named in the status."""
    least_squares = fit_glm(design, y, "linear")
    status = least_squares.status
    # Working on its residuals loses no digits to a large mean or a strong term.
    residuals = y - least_squares.mean()
    status.fail(~np.isfinite(residuals).all(axis=1), "the response is not finite")
    residuals[list(status.failures)] = 0
    data = _Moments.of(design, residuals, clusters)
    _check_identified(data, rounding_error(y), status)

    has_failed = np.isin(np.arange(len(y)), list(status.failures))
    profile = _minimise(data, has_failed, status)
    coefficients = least_squares.coefficients + profile.coefficients
    return RandomInterceptFit(
        GlmFit(design, "linear", coefficients, profile.inverse, status), profile
    )


@attrs.frozen(eq=False, slots=False)
class _Moments:
    """All that the likelihood needs of the rows. A replicate's unused clusters have size 0.

    Attributes:
        sizes: m, `(replicates, G)`.
        means: The clusters' means of [X y], `(replicates, G, p + 1)`.
        within: The cross-products of the deviations from those, `(replicates, p + 1, p + 1)`.
        residual_df: N - p, `(replicates,)`.
        null: The projection on the redundant columns of X, if there are any.
    """

    sizes: FloatArray
    means: FloatArray
    within: FloatArray
    residual_df: FloatArray
    null: FloatArray | None

    @classmethod
    def of(cls, design: Design, y: FloatArray, clusters: Clusters) -> _Moments:
        sizes = clusters.size_table
        columns = np.concatenate([design.matrix, y[:, None]], axis=1)
        if design.present is not None:
            columns[:, -1] *= design.present
        means = clusters.column_totals(columns) / np.maximum(sizes, 1)[:, :, None]
        columns -= clusters.columns_in_each_row(means)
        return cls(sizes, means, columns @ columns.mT, sizes.sum(axis=1) - design.rank, design.null)

    @property
    def x_means(self) -> FloatArray:
        return self.means[:, :, :-1]

    @cached_property
    def mean_size(self) -> FloatArray:
        mean: FloatArray = self.sizes.sum(axis=1) / np.count_nonzero(self.sizes, axis=1)
        return mean

    def at(self, t: FloatArray | float) -> _Profile:
        """The fit at t = log(1 + gamma mean(m))."""
        gamma = np.expm1(t) / self.mean_size
        w = self.sizes / (1 + gamma[:, None] * self.sizes)
        products = self.within + (self.means.mT * w[:, None]) @ self.means
        inverse = inverted(products[:, :-1, :-1], self.null)
        return _Profile(self, gamma, w, inverse, times(inverse, products[:, :-1, -1]))


@attrs.frozen(eq=False, slots=False)
class _Profile:
    """Generalised least squares at one gamma, with D and its derivatives, each `(replicates,)`.

    They follow from w' = -w^2.

    Attributes:
        data: The moments.
        gamma: `(replicates,)`.
        w: The weights of the clusters' means, `(replicates, G)`.
        inverse: That of A, `(replicates, p, p)`.
        coefficients: `(replicates, p)`.
    """

    data: _Moments
    gamma: FloatArray
    w: FloatArray
    inverse: FloatArray
    coefficients: FloatArray

    @cached_property
    def mean_residuals(self) -> FloatArray:
        """The clusters' mean residuals, `(replicates, G)`."""
        return self.data.means[:, :, -1] - times(self.data.x_means, self.coefficients)

    @cached_property
    def leverages(self) -> FloatArray:
        """x'A^-1 x at each cluster's mean x, `(replicates, G)`."""
        leverages: FloatArray = np.vecdot(self.data.x_means @ self.inverse, self.data.x_means)
        return leverages

    @cached_property
    def sum_of_squares(self) -> FloatArray:
        """R."""
        combination = np.column_stack([-self.coefficients, np.ones(len(self.gamma))])
        between: FloatArray = np.vecdot(self.w, self.mean_residuals**2)
        return quadratic(self.data.within, combination) + between

    @property
    def deviance(self) -> FloatArray:
        """D, but for a constant."""
        data, inverse = self.data, self.inverse
        if data.null is not None:
            inverse = np.where(data.null > 0, 1, inverse)
        log_determinants: FloatArray = np.log1p(self.gamma[:, None] * data.sizes).sum(axis=1)
        log_determinants -= np.linalg.slogdet(inverse).logabsdet
        return log_determinants + data.residual_df * np.log(self.sum_of_squares)

    @cached_property
    def log_sum_of_squares_slope(self) -> FloatArray:
        """R' / R."""
        slope: FloatArray = -np.vecdot(self.w**2, self.mean_residuals**2)
        return slope / self.sum_of_squares

    @property
    def log_determinants_slope(self) -> FloatArray:
        """The derivative of D's first two terms. It is 0 if the terms determine the clusters."""
        slope: FloatArray = np.vecdot(self.w, 1 - self.w * self.leverages)
        return slope

    @property
    def slope(self) -> FloatArray:
        """D'."""
        return self.log_determinants_slope + self.data.residual_df * self.log_sum_of_squares_slope

    @cached_property
    def curvature(self) -> FloatArray:
        """D''."""
        w, x, residuals = self.w, self.data.x_means, self.mean_residuals
        weighted_x = x.mT * w[:, None] ** 2
        change_in_a = self.inverse @ weighted_x @ x
        of_determinants: FloatArray = np.vecdot(w**2, 2 * w * self.leverages - 1)
        of_determinants -= (change_in_a * change_in_a.mT).sum(axis=(1, 2))

        through_b = quadratic(self.inverse, times(weighted_x, residuals))
        of_squares: FloatArray = 2 * (np.vecdot(w**3, residuals**2) - through_b)
        of_log_squares = of_squares / self.sum_of_squares - self.log_sum_of_squares_slope**2
        return of_determinants + self.data.residual_df * of_log_squares


def _check_identified(data: _Moments, rounding: FloatArray, status: FitStatus) -> None:
    """Fail the replicates whose two variances cannot be told apart."""
    least_squares, rows = data.at(0.0), data.sizes.sum(axis=1)
    status.fail(np.count_nonzero(data.sizes, axis=1) < 2, "there is only one cluster")
    status.fail(data.sizes.max(axis=1) < 2, "every cluster has one row")
    status.fail(data.residual_df < 2, "singular design: there are too few rows for the terms")
    status.fail(
        least_squares.log_determinants_slope < _DETERMINED * rows,
        "the terms determine the clusters, so their variance cannot be estimated",
    )
    is_exact = least_squares.sum_of_squares <= rows * rounding**2
    status.fail(is_exact, "the terms fit the response exactly, so it has no variance")


def _minimise(data: _Moments, has_failed: BoolArray, status: FitStatus) -> _Profile:
    """Newton's method in t, which bisects where a step would leave the minimum's bracket."""
    best = np.argmin([data.at(t).deviance for t in _GRID], axis=0)
    is_unbounded = best == len(_GRID) - 1
    status.fail(is_unbounded, "the response does not vary within clusters, but for the terms")
    t = _GRID[best]
    low, high = _GRID.take(best - 1, mode="clip"), _GRID.take(best + 1, mode="clip")

    profile = data.at(t)
    is_on_boundary = (best == 0) & (profile.slope >= 0)
    is_done = has_failed | is_unbounded | is_on_boundary
    for _ in range(_MOST_STEPS):
        if is_done.all():
            break
        slope, gamma_per_t = profile.slope, np.exp(t) / data.mean_size
        low, high = np.where(slope < 0, t, low), np.where(slope > 0, t, high)
        newton = t - slope / (profile.curvature * gamma_per_t + slope)
        proposal = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        step = np.where(is_done, 0, proposal - t)
        t = t + step
        profile = data.at(t)
        is_done |= np.abs(step) < _CONVERGED
    status.fail(~is_done, "the fit did not converge")
    return profile
