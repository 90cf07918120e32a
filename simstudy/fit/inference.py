"""From an estimator's answer to a row's numbers: checks, intervals and p-values."""

from __future__ import annotations

import numpy as np

from simstudy.data import Array, Estimates
from simstudy.data.estimates import RATIO_ESTIMANDS
from simstudy.expressions.functions import normal_cdf, normal_quantile, special
from simstudy.spec.study import Test


def completed(found: Estimates, estimand: str, level: float, test: Test) -> dict[str, Array]:
    """The columns of a block's rows. Nonsense among the numbers is noted as a failure."""
    value = np.asarray(found.value, dtype=float)
    given = {"se": found.se, "lower": found.lower, "upper": found.upper, "p_value": found.p_value}
    columns = {"estimate": value} | {
        name: np.broadcast_to(np.asarray(x, dtype=float), value.shape)
        for name, x in given.items()
        if x is not None
    }
    for where, cause in _faults(columns, found.df):
        if where.any():
            found.status.fail(np.broadcast_to(where, value.shape), cause)
    if found.wald and "se" in columns:
        for name, derived in _wald(value, columns["se"], found.df, estimand, level, test).items():
            own = columns.get(name)
            columns[name] = derived if own is None else np.where(np.isnan(own), derived, own)
    return columns


def _faults(columns: dict[str, Array], df: Array | None) -> list[tuple[Array, str]]:
    faults = [(~np.isfinite(columns["estimate"]), "the estimate is not a finite number")]
    if (se := columns.get("se")) is not None:
        faults.append(((se < 0) | (se == np.inf), "the standard error is negative or infinite"))
    if df is not None:
        faults.append((np.asarray(df) <= 0, "there are no degrees of freedom"))
    if "lower" in columns and "upper" in columns:
        faults.append((columns["lower"] > columns["upper"], "the interval's ends are reversed"))
    if (p_value := columns.get("p_value")) is not None:
        faults.append(((p_value < 0) | (p_value > 1), "the p-value is not between 0 and 1"))
    return faults


def _wald(
    value: Array, se: Array, df: Array | None, estimand: str, level: float, test: Test
) -> dict[str, Array]:
    is_ratio = estimand in RATIO_ESTIMANDS
    null = float(is_ratio) if test.value is None else test.value
    if is_ratio:
        value, se, null = np.log(value), se / value, np.log(null)
    statistic = (value - null) / se
    tail = {"greater": -statistic, "less": statistic}.get(test.alternative)
    sides, tail = (2, -np.abs(statistic)) if tail is None else (1, tail)
    if df is None or np.isnan(df).all():
        critical, p_value = normal_quantile((1 + level) / 2), normal_cdf(tail)
    else:
        df = np.where(np.isnan(df), np.inf, df)
        distinct, inverse = np.unique(df, return_inverse=True)
        critical = special("stdtrit")(distinct, (1 + level) / 2)[inverse]
        p_value = special("stdtr")(df, tail)
    ends = value - critical * se, value + critical * se
    lower, upper = map(np.exp, ends) if is_ratio else ends
    return {"lower": lower, "upper": upper, "p_value": sides * p_value}
