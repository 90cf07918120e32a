"""Drawing one variable's missing values from its regression on the others.

Each draws the regression's parameters first, so that the imputations are proper (Rubin, 1987). The
design is that of each chain or, if the predictors are complete, that of each replicate, whose one
fit then serves its m chains. Arrays of either kind have a first axis called `fits`.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FitStatus, FloatArray
from simstudy_plugins.imputation.donors import nearest_donors
from simstudy_plugins.imputation.gaps import Gaps
from simstudy_plugins.numerics import Design, fit_glm
from simstudy_plugins.numerics.multinomial import fit_multinomial

#: A residual sum of squares this small beside the total one is rounding error.
_EXACT_FIT = 1e-20


class Imputed(NamedTuple):
    """A value for each gap, and the status of the fits, by their position in the design."""

    values: FloatArray
    status: FitStatus


def draw_normal(design: Design, gaps: Gaps) -> Imputed:
    """Bayesian linear regression: x'b* + sigma* z."""
    regression = _draw_regression(design, gaps)
    noise = regression.sigma[gaps.chains] * gaps.normals()
    return Imputed(regression.predictions + noise, regression.status)


def draw_predicted(design: Design, gaps: Gaps) -> Imputed:
    """x'b alone, with no draw of anything. It is improper, and is there to be compared with."""
    regression = _draw_regression(design, gaps)
    chains_per_fit = len(regression.sigma) // len(regression.fitted)
    fitted = regression.fitted.repeat(chains_per_fit, axis=0)
    return Imputed(fitted.take(gaps.positions), regression.status)


def draw_matched(design: Design, gaps: Gaps) -> Imputed:
    """Predictive mean matching: the value of an observed row whose x'b is near x'b*."""
    regression = _draw_regression(design, gaps)
    replicates, n = gaps.values.shape
    fitted = regression.fitted.reshape(replicates, -1, n)
    values = np.split(regression.predictions, gaps.imputations * gaps.counts.cumsum()[:-1])
    for replicate, rng in enumerate(gaps.generators):
        rows = np.flatnonzero(~gaps.is_missing[replicate])
        if 0 < len(rows) < n:
            predictions = values[replicate].reshape(gaps.imputations, -1)
            donors = nearest_donors(fitted[replicate].take(rows, axis=1), predictions, rng)
            values[replicate] = gaps.values[replicate, rows[donors]].ravel()
    return Imputed(np.concatenate(values), regression.status)


def draw_classes(design: Design, gaps: Gaps, classes: int) -> Imputed:
    """Logistic or multinomial regression, with b* from its posterior's normal approximation."""
    y, is_observed = _response(design, gaps)
    augmented, y, weights = _augmented(design, y, is_observed, classes)
    if classes == 2:
        logistic = fit_glm(augmented, y, "logistic", weights)
        status, centre, covariance = (
            logistic.status,
            logistic.coefficients,
            logistic.inverse_information,
        )
    else:
        multinomial = fit_multinomial(augmented, y, classes, weights)
        status, centre, covariance = (
            multinomial.status,
            multinomial.coefficients,
            multinomial.inverse_information,
        )
    status.fail(~is_observed.any(axis=1), "no value is observed")

    coefficients = centre[:, None] + _deviations(covariance, gaps, status)
    logits = [_at_gaps(b, design, gaps) for b in np.split(coefficients, classes - 1, axis=2)]
    linear = np.stack([np.zeros(len(gaps.positions)), *logits])
    cumulative = np.exp(linear - linear.max(axis=0)).cumsum(axis=0)
    codes = np.sum(cumulative[:-1] <= gaps.uniforms() * cumulative[-1], axis=0)
    return Imputed(codes.astype(float), status)


class _Regression(NamedTuple):
    """A linear regression on the observed rows, and a draw of its parameters for each chain.

    Attributes:
        fitted: x'b, at the least-squares coefficients, `(fits, n)`.
        predictions: x'b*, `(gaps,)`.
        sigma: sigma*, `(chains,)`.
        status: That of the fits.
    """

    fitted: FloatArray
    predictions: FloatArray
    sigma: FloatArray
    status: FitStatus


def _draw_regression(design: Design, gaps: Gaps) -> _Regression:
    """sigma*^2 = RSS / chi^2(observed - p), and b* ~ N(b, sigma*^2 (X'X)^-1)."""
    y, is_observed = _response(design, gaps)
    weights = is_observed.astype(float)
    observed = is_observed.sum(axis=1)
    df = observed - design.rank
    status = FitStatus()
    status.fail(df < 1, "there are no more observed values than terms")
    fit = fit_glm(design, y, "linear", weights)
    status.include(fit.status)

    fitted = fit.mean()
    squares = np.vecdot(weights, (y - fitted) ** 2)
    is_exact = squares < _EXACT_FIT * np.vecdot(y, y)
    status.warn(is_exact, 'the other columns determine it; if one is a helper, make it "hidden"')
    chains_per_fit = len(gaps.values) * gaps.imputations // len(y)
    chi_squares = gaps.chain_chi_squares(np.maximum(df, 1).repeat(chains_per_fit))
    sigma = np.sqrt(squares.repeat(chains_per_fit) / chi_squares)
    deviations = sigma.reshape(len(y), -1, 1) * _deviations(fit.inverse_information, gaps, status)
    predictions = _at_gaps(fit.coefficients[:, None] + deviations, design, gaps)
    return _Regression(fitted, predictions, sigma, status)


def _response(design: Design, gaps: Gaps) -> tuple[FloatArray, BoolArray]:
    """The variable with 0 in its gaps, and where it is observed, each `(fits, n)`."""
    copies = len(design.matrix) // len(gaps.values)
    y = np.where(gaps.is_missing, 0, gaps.values)
    return y.repeat(copies, axis=0), (~gaps.is_missing).repeat(copies, axis=0)


def _deviations(covariance: FloatArray, gaps: Gaps, status: FitStatus) -> FloatArray:
    """Draws of N(0, covariance): from `(fits, p, p)` to `(fits, chains of each, p)`."""
    fits, p, _ = covariance.shape
    covariance = covariance.copy()
    covariance[list(status.failures)] = np.eye(p)  # So that it cannot stop the others' draws.
    root = np.linalg.cholesky(covariance)
    deviations: FloatArray = gaps.chain_normals(p).reshape(fits, -1, p) @ root.mT
    return deviations


def _at_gaps(coefficients: FloatArray, design: Design, gaps: Gaps) -> FloatArray:
    """x'b in each gap, from its chain's b, `(fits, chains of each, p)`."""
    predictors: FloatArray = coefficients @ design.matrix
    return predictors.take(gaps.positions)


def _augmented(
    design: Design, y: FloatArray, is_observed: BoolArray, classes: int
) -> tuple[Design, FloatArray, FloatArray]:
    """The design, the response and the weights, with the rows of White, Daniel and Royston (2010).

    Each class is seen at the predictors' mean, and one SD to either side along each. These rows
    together weigh as much as p others, which is enough that no class is predicted perfectly.
    """
    fits, p, _ = design.matrix.shape
    points = np.hstack([np.eye(p), -np.eye(p)[:, 1:]])
    points[0] = 1
    rows = np.tile(points, (fits, 1, classes))
    if design.redundant is not None:
        rows[design.redundant] = 0
    codes = np.tile(np.arange(classes).repeat(points.shape[1]), (fits, 1))
    weights = np.full(codes.shape, p / codes.shape[1])

    matrix = np.concatenate([design.matrix, rows], axis=2)
    augmented = attrs.evolve(design, matrix=matrix, gram=design.gram + rows @ rows.mT)
    return augmented, np.hstack([y, codes]), np.hstack([is_observed, weights])
