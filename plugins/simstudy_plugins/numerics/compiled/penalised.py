"""The elastic net as glmnet defines it (Friedman, Hastie and Tibshirani, 2010).

On standardised terms, and a response that is binary or standardised too, it minimises

    deviance / 2n + (lambda / s) (alpha |b|_1 + (1 - alpha) |b|_2^2 / 2),

where s is the response's SD, or 1 if it is binary. The intercept is free.
"""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.paths import (
    descend_to,
    follow_path,
    path_length,
    path_penalties,
)
from simstudy_plugins.numerics.compiled.standardised import in_own_units, standardised


def fit_path(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, length: int
) -> tuple[FloatArray, FloatArray]:
    """glmnet's path for terms `x`, `(n, p)`, and a response `y`, `(n,)`, that varies.

    It has `length` penalties, evenly spaced in the logarithm, from the least that keeps no term.
    It ends sooner once the share of the deviance that is explained stops growing, or nears 1.

    Returns:
        The penalties lambda, `(m,)`, and the coefficients at each, `(m, p + 1)`. They are in the
        data's own units, with the intercept first.
    """
    design, response, centre, scale = standardised(x, y, is_binary)
    penalties = path_penalties(design, response, alpha, length)
    if alpha == 0 and not is_binary:
        fits = _linear_ridge_path(design, response, penalties)
    else:
        design, axes = _reduced(design, alpha)
        fits = _restored(follow_path(design, response, is_binary, alpha, penalties), axes)
    return scale[0] * penalties[: len(fits)], in_own_units(fits, centre, scale)


def fit_at(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, penalty: float
) -> FloatArray:
    """The coefficients at one penalty, `(p + 1,)`. The data and the units are as in `fit_path`."""
    design, response, centre, scale = standardised(x, y, is_binary)
    design, axes = _reduced(design, alpha)
    fit = descend_to(design, response, is_binary, alpha, penalty / scale[0])
    coefficients: FloatArray = in_own_units(_restored(fit[None], axes), centre, scale)[0]
    return coefficients


def _linear_ridge_path(design: FloatArray, y: FloatArray, penalties: FloatArray) -> FloatArray:
    """The whole path, `(m, p + 1)`, from one eigendecomposition.

    With X'X / n = V D V', the fit is b = V (D + lambda)^-1 V'X'y / n. With more terms than rows it
    is the same as X'U (D + lambda)^-1 U'y / n, where XX' / n = U D U'.
    """
    terms, n = design[1:], len(y)
    if len(terms) < n:
        variances, axes = np.linalg.eigh(terms @ terms.T / n)
        scores = terms @ y @ axes / n
        directions, squared_scores = axes * scores, scores**2
    else:
        variances, components = np.linalg.eigh(terms.T @ terms / n)
        projections = y @ components
        directions = terms @ (components * projections / n)
        squared_scores = variances * projections**2 / n

    # The first fit has no term. So has every fit if the response is orthogonal to the terms.
    shrinkage = np.zeros((len(penalties), len(variances)))
    if penalties[0] > 0:
        shrinkage[1:] = 1 / (np.maximum(variances, 0) + penalties[1:, None])
    explained = (shrinkage * (2 - variances * shrinkage)) @ squared_scores
    fits = np.zeros((path_length(explained, False), len(design)))
    fits[:, 1:] = shrinkage[: len(fits)] @ directions.T
    return fits


def _reduced(design: FloatArray, alpha: float) -> tuple[FloatArray, FloatArray | None]:
    """A ridge fit lies in the span of the rows, so n axes do for any number of terms.

    Returns:
        The design on those axes, `(n + 1, n)`, and the axes, `(p, n)`. For another penalty, or no
        more terms than rows, the design as it is and None.
    """
    width, n = design.shape
    if alpha > 0 or width - 1 <= n:
        return design, None
    axes, coordinates = np.linalg.qr(design[1:])
    return np.vstack([design[:1], coordinates]), axes


def _restored(fits: FloatArray, axes: FloatArray | None) -> FloatArray:
    """From coefficients on the axes of `_reduced` to those of the terms, `(m, p + 1)`."""
    if axes is None:
        return fits
    return np.hstack([fits[:, :1], fits[:, 1:] @ axes.T])
