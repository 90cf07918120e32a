"""Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray


class Pooled(NamedTuple):
    """What m analyses come to. Each is `(replicates,)`.

    Attributes:
        value: The mean of their estimates.
        se: The root of the total variance.
        df: The degrees of freedom of its t interval.
        missing_information: The fraction of the information on the estimand that is missing.
    """

    value: FloatArray
    se: FloatArray
    df: FloatArray
    missing_information: FloatArray


def pool(estimates: FloatArray, errors: FloatArray, complete_df: FloatArray) -> Pooled:
    """Combine estimates and their standard errors, each `(replicates, m)`.

    With W the mean squared error, B the variance of the estimates, and v the degrees of freedom
    with complete data, `(replicates,)`, which may be infinite:

        T = W + (1 + 1/m) B         lambda = (1 + 1/m) B / T

        1 / df = lambda^2 / (m - 1) + (v + 3) / ((v + 1) v (1 - lambda))
    """
    m = estimates.shape[1]
    within = np.mean(errors**2, axis=1)
    between = (1 + 1 / m) * np.var(estimates, axis=1, ddof=1)
    total = within + between
    due_to_missing = np.where(total == 0, 0, between / total)

    observed_df = complete_df * (1 - due_to_missing) * (1 - 2 / (complete_df + 3))
    observed_df[np.isinf(complete_df)] = np.inf
    df = 1 / (due_to_missing**2 / (m - 1) + 1 / observed_df)
    missing_information = due_to_missing + (1 - due_to_missing) * 2 / (df + 3)
    return Pooled(estimates.mean(axis=1), np.sqrt(total), df, missing_information)
