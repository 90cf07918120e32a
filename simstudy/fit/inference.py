"""From an estimator's answer to a row's numbers: checks, intervals and p-values."""

from __future__ import annotations

import numpy as np

from simstudy.data import Estimates, FitStatus, FloatArray
from simstudy.expressions import normal_cdf, normal_quantile, special
from simstudy.interfaces import Estimand
from simstudy.spec.study import Test


def completed(
    estimates: Estimates, estimand: Estimand, confidence: float, test: Test
) -> dict[str, FloatArray]:
    """The columns of a block's rows, each `(replicates,)`, with Wald's where they are lacking.

    A replicate whose numbers make no sense is failed in `estimates.status`.
    """
    value = np.asarray(estimates.value, dtype=float)
    columns = {"estimate": value}
    for name in ("se", "lower", "upper", "p_value"):
        if (given := getattr(estimates, name)) is not None:
            columns[name] = np.broadcast_to(np.asarray(given, dtype=float), value.shape)
    _check(columns, estimates.df, estimates.status)
    if estimates.wald and "se" in columns:
        wald = _wald(value, columns["se"], estimates.df, estimand, confidence, test)
        for name, values in wald.items():
            own = columns.get(name)
            columns[name] = values if own is None else np.where(np.isnan(own), values, own)
    return columns


def _check(columns: dict[str, FloatArray], df: FloatArray | None, status: FitStatus) -> None:
    value = columns["estimate"]
    status.fail(~np.isfinite(value), "the estimate is not a finite number")
    if (se := columns.get("se")) is not None:
        status.fail((se < 0) | (se == np.inf), "the standard error is negative or infinite")
    if df is not None:
        status.fail(np.broadcast_to(df, value.shape) <= 0, "there are no degrees of freedom")
    if "lower" in columns and "upper" in columns:
        status.fail(columns["lower"] > columns["upper"], "the interval's ends are reversed")
    if (p_value := columns.get("p_value")) is not None:
        status.fail((p_value < 0) | (p_value > 1), "the p-value is not between 0 and 1")


def _wald(
    value: FloatArray,
    se: FloatArray,
    df: FloatArray | None,
    estimand: Estimand,
    confidence: float,
    test: Test,
) -> dict[str, FloatArray]:
    """The interval value +- t se, and the test of (value - null) / se, on the estimand's scale."""
    null = estimand.null_value if test.value is None else test.value
    if estimand.scale == "log":
        # By the delta method, the error of the logarithm is se / value.
        value, se, null = np.log(value), se / value, np.log(null)
    statistic = (value - null) / se
    if test.alternative == "greater":
        sides, lower_tail = 1, -statistic
    elif test.alternative == "less":
        sides, lower_tail = 1, statistic
    else:
        sides, lower_tail = 2, -np.abs(statistic)
    if df is None or np.isnan(df).all():
        critical, p_value = normal_quantile((1 + confidence) / 2), normal_cdf(lower_tail)
    else:
        df = np.where(np.isnan(df), np.inf, df)
        distinct, position = np.unique(df, return_inverse=True)
        critical = special("stdtrit")(distinct, (1 + confidence) / 2)[position]
        p_value = special("stdtr")(df, lower_tail)
    lower, upper = value - critical * se, value + critical * se
    if estimand.scale == "log":
        lower, upper = np.exp(lower), np.exp(upper)
    return {"lower": lower, "upper": upper, "p_value": sides * p_value}
