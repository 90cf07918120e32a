"""The effects of a category's many levels, shrunk by empirical Bayes.

Their prior is a mixture of normals around 0, whose weights are estimated (Stephens, 2017). So it
suits effects that are all alike in size, and effects that are 0 but for a few.
"""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.numerics.families import inverse_link, variance_function

#: The SDs of the prior's components, in logits or in SDs of the residuals. The first is all but 0.
_PRIOR_SDS = np.array([0.01, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])[:, None]
#: The first component is favoured, as if by this many more levels.
_NULL_LEVELS = 9
_EM_STEPS = 100
#: Newton's method moves a logit by at most 1 in each of this many steps.
_NEWTON_STEPS = 5
#: The variance within levels is taken to be at least this share of the whole.
_LEAST_VARIANCE = 1e-12


def level_effects(
    codes: IntArray, count: int, y: FloatArray, offset: FloatArray, is_binary: bool
) -> FloatArray:
    """The posterior mean of what each of `count` levels adds to a linear predictor, `(count,)`.

    `codes` is each row's level, `y` its response, and `offset` its linear predictor so far. All are
    `(n,)`. A level with no row has an effect of 0.
    """
    is_seen = np.bincount(codes, minlength=count) > 0
    seen_codes = (np.cumsum(is_seen) - 1)[codes]
    effects = np.zeros(count)
    if np.count_nonzero(is_seen) == len(y) or np.ptp(y - offset) == 0:
        # With one row in each level, effects cannot be told from noise.
        return effects
    if is_binary:
        modes, log_evidence = _logistic_posteriors(seen_codes, y, offset)
    else:
        modes, log_evidence = _normal_posteriors(seen_codes, y - offset)
    effects[is_seen] = (_component_chances(log_evidence) * modes).sum(axis=0)
    return effects


def _normal_posteriors(codes: IntArray, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each level's posterior mean and log evidence under each component, `(components, levels)`."""
    sizes = np.bincount(codes)
    means = np.bincount(codes, residuals) / sizes
    within = np.sum((residuals - means[codes]) ** 2) / (len(codes) - len(sizes))
    prior_variance = _PRIOR_SDS**2 * residuals.var()
    variance = prior_variance + max(within, _LEAST_VARIANCE * residuals.var()) / sizes
    return means * prior_variance / variance, -(means**2 / variance + np.log(variance)) / 2


def _logistic_posteriors(
    codes: IntArray, y: FloatArray, offset: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """As `_normal_posteriors`, for a binary response, by Laplace's approximation."""

    def by_level(values: FloatArray) -> FloatArray:
        return np.array([np.bincount(codes, row) for row in values], dtype=np.float64)

    precision = 1 / _PRIOR_SDS**2
    modes = np.zeros((len(_PRIOR_SDS), codes.max() + 1))
    for step in range(_NEWTON_STEPS + 1):
        mean = inverse_link("logistic", offset + modes.take(codes, axis=1))
        information = by_level(variance_function("logistic", mean)) + precision
        if step < _NEWTON_STEPS:
            modes += ((by_level(y - mean) - precision * modes) / information).clip(-1, 1)
    likelihood = np.maximum(1 - np.abs(y - mean), np.finfo(float).eps)
    log_posterior = by_level(np.log(likelihood)) - precision * modes**2 / 2
    return modes, log_posterior - np.log(information / precision) / 2


def _component_chances(log_evidence: FloatArray) -> FloatArray:
    """The chance that each level is from each component, `(components, levels)`, by EM."""
    evidence = np.exp(log_evidence - log_evidence.max(axis=0))
    weights = np.ones(len(evidence))
    for _ in range(_EM_STEPS):
        weights *= evidence @ (1 / (weights @ evidence))
        weights[0] += _NULL_LEVELS
    chances: FloatArray = weights[:, None] * evidence / (weights @ evidence)
    return chances
