"""From an estimator's answer to a row's numbers: checks, intervals and tests.

A row's test never contradicts its interval, wherever the two come from.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from simstudy.data import Estimates, FitStatus, FloatArray
from simstudy.data.columns import REJECT, REJECTED_BY_INTERVAL
from simstudy.expressions import normal_cdf, normal_quantile, special
from simstudy.interfaces import Estimand
from simstudy.spec.study import Test

#: This fraction of a number's size may be rounding.
_ROUNDING = 1e-12
#: A null value that equals a resample lies this many ranks inside the interval that ends there.
_TIE = 1e-6


def completed(
    estimates: Estimates,
    estimand: Estimand,
    confidence: float,
    test: Test,
    constant_outcome: FloatArray | float = 0.0,
) -> dict[str, FloatArray]:
    """The columns of a block's rows, each `(replicates,)`, with the interval and test filled in.

    A replicate whose numbers make no sense is failed in `estimates.status`.

    Args:
        estimates: The estimator's answer.
        estimand: It gives the scale, and the default null value.
        confidence: That of the intervals.
        test: The study's test.
        constant_outcome: The outcome's value where it does not vary, and otherwise 0. An estimate
            that is minute beside it is rounding noise.
    """
    value = np.asarray(estimates.value, dtype=float)
    columns = {"estimate": value}
    for name in ("se", "lower", "upper", "p_value", REJECT):
        if (given := getattr(estimates, name)) is not None:
            columns[name] = np.full(value.shape, given, dtype=float)
    _check_presence(columns, estimates)
    _check(columns, estimates.df, estimates.status)

    null = estimand.null_value if test.value is None else test.value
    hypothesis = _Hypothesis(null, test.alternative, confidence, estimand.scale == "log")
    if estimates.resampled is not None and "lower" in columns:
        _fill(columns, {"p_value": hypothesis.percentile_p_value(estimates.resampled)})
    if estimates.wald and "se" in columns:
        _fill(columns, hypothesis.wald(columns, estimates))
        rounding = _ROUNDING * np.maximum(np.abs(value), np.abs(constant_outcome))
        _allow_for_rounding(columns, rounding, null)
    alpha = 1 - confidence if test.alpha is None else test.alpha
    if "lower" in columns and "upper" in columns and hypothesis.is_decided_by_interval(alpha):
        _reject_by_interval(columns, hypothesis)
    return columns


def _check_presence(columns: dict[str, FloatArray], estimates: Estimates) -> None:
    """Fail an estimate that is no number, and an answer with neither that nor anything else."""
    status, lacks_value = estimates.status, estimates.lacks_value
    is_undefined = ~np.isfinite(columns["estimate"]) & ~lacks_value
    status.fail(is_undefined, "the estimate is not a finite number")
    if not lacks_value.any():
        return
    if "se" in columns:
        status.fail(lacks_value & ~np.isnan(columns["se"]), "a standard error has no estimate")
    is_empty = lacks_value.copy()
    for values in (*columns.values(), *estimates.diagnostics.values()):
        is_empty &= np.isnan(np.asarray(values, dtype=float))
    if estimates.extra is not None:  # Scores may find something to judge in it.
        for position in np.flatnonzero(is_empty).tolist():
            is_empty[position] = estimates.extra(position) is None
    status.fail(is_empty, "the answer has no estimate, p-value, decision, interval or diagnostic")


def _check(columns: dict[str, FloatArray], df: FloatArray | None, status: FitStatus) -> None:
    value = columns["estimate"]
    if (se := columns.get("se")) is not None:
        status.fail((se < 0) | (se == np.inf), "the standard error is negative or infinite")
    if df is not None:
        status.fail(np.full(value.shape, df) <= 0, "there are no degrees of freedom")
    if "lower" in columns and "upper" in columns:
        status.fail(columns["lower"] > columns["upper"], "the interval's ends are reversed")
    if (p_value := columns.get("p_value")) is not None:
        status.fail((p_value < 0) | (p_value > 1), "the p-value is not between 0 and 1")
    if (reject := columns.get(REJECT)) is not None:
        is_decision = np.isnan(reject) | (reject == 0) | (reject == 1)
        status.fail(~is_decision, '"reject" is neither true nor false')


def _fill(columns: dict[str, FloatArray], defaults: dict[str, FloatArray]) -> None:
    """Use the defaults wherever a column lacks a value."""
    for name, default in defaults.items():
        given = columns.get(name)
        columns[name] = default if given is None else np.where(np.isnan(given), default, given)


def _allow_for_rounding(columns: dict[str, FloatArray], rounding: FloatArray, null: float) -> None:
    """An estimate with no error covers, and does not reject, what it equals but for rounding."""
    value, is_exact = columns["estimate"], columns["se"] <= rounding
    if not is_exact.any():
        return
    lower, upper = columns["lower"], columns["upper"]
    columns["lower"] = np.where(is_exact, np.minimum(lower, value - rounding), lower)
    columns["upper"] = np.where(is_exact, np.maximum(upper, value + rounding), upper)
    is_null = is_exact & (np.abs(value - null) <= rounding)
    columns["p_value"] = np.where(is_null, 1.0, columns["p_value"])


def _reject_by_interval(columns: dict[str, FloatArray], hypothesis: _Hypothesis) -> None:
    """Where there is an interval and no p-value, add whether the interval rejects, as 1 or 0."""
    lower, upper = columns["lower"], columns["upper"]
    is_needed = np.isnan(columns.get("p_value", np.nan)) & ~np.isnan(lower) & ~np.isnan(upper)
    if not is_needed.any():
        return
    is_above = (lower > hypothesis.null) & (hypothesis.alternative != "less")
    is_below = (upper < hypothesis.null) & (hypothesis.alternative != "greater")
    columns[REJECTED_BY_INTERVAL] = np.where(is_needed, is_above | is_below, np.nan)


@attrs.frozen
class _Hypothesis:
    """A null value and its alternative, beside equal-tailed intervals of some confidence."""

    null: float
    alternative: str
    confidence: float
    is_log: bool

    @property
    def _tail(self) -> float:
        return (1 - self.confidence) / 2

    @property
    def _is_one_sided(self) -> bool:
        return self.alternative in ("greater", "less")

    def is_decided_by_interval(self, alpha: float) -> bool:
        """Whether the test of size `alpha` rejects just where the interval excludes the null."""
        return math.isclose(alpha, self._tail if self._is_one_sided else 2 * self._tail)

    def wald(self, columns: dict[str, FloatArray], estimates: Estimates) -> dict[str, FloatArray]:
        """The interval value +- t se, and the test of (value - null) / se, on the estimand's scale.

        Beside an estimator's own interval, the test takes se from the end that faces the null
        value (Altman and Bland, 2011). So it agrees with that interval, and is Wald's if that is.
        """
        value, null = self._scaled(columns["estimate"]), self._scaled(np.array(self.null))
        se, df = self._scaled_error(columns, estimates.resampled), estimates.df
        critical = _t_quantile(df, (1 + self.confidence) / 2)
        lower, upper = value - critical * se, value + critical * se
        if self.is_log:
            lower, upper = np.exp(lower), np.exp(upper)

        if "lower" in columns or "upper" in columns:
            lacking = np.full(value.shape, np.nan)
            below = value - self._scaled(columns.get("lower", lacking))
            above = self._scaled(columns.get("upper", lacking)) - value
            reach = np.where(null < value, below, above)
            is_given = ~np.isnan(reach) & ~np.isnan(se)
            se = np.where(is_given, reach / critical, se)
            se = np.where((below < 0) | (above < 0), np.nan, se)  # It lies outside its interval.
        statistic = (value - null) / se
        if self._is_one_sided:
            p_value = _t_cdf(df, -statistic if self.alternative == "greater" else statistic)
        else:
            p_value = 2 * _t_cdf(df, -np.abs(statistic))
        return {"lower": lower, "upper": upper, "p_value": p_value}

    def _scaled(self, values: FloatArray) -> FloatArray:
        if not self.is_log:
            return values
        logarithms: FloatArray = np.log(np.maximum(values, 0))
        return logarithms

    def _scaled_error(
        self, columns: dict[str, FloatArray], resampled: FloatArray | None
    ) -> FloatArray:
        """The error on the estimand's scale: by the delta method, unless resamples show it."""
        se = columns["se"]
        if not self.is_log:
            return se
        by_delta_method: FloatArray = se / columns["estimate"]
        if resampled is None:
            return by_delta_method
        shrinkage = _spread(self._scaled(resampled)) / _spread(resampled)
        return np.where(np.isfinite(shrinkage), se * shrinkage, by_delta_method)

    def percentile_p_value(self, resampled: FloatArray) -> FloatArray:
        """The least size at which the percentile interval of `(replicates, resamples)` rejects."""
        greater = self._quantile_rank(resampled - self.null)
        less = self._quantile_rank(self.null - resampled)
        if self._is_one_sided:
            return greater if self.alternative == "greater" else less
        two_sided: FloatArray = np.minimum(2 * np.minimum(greater, less), 1)
        return two_sided

    def _quantile_rank(self, values: FloatArray) -> FloatArray:
        """The largest p whose quantile is at most 0, where the k-th of B is that of k / (B + 1)."""
        count = np.count_nonzero(~np.isnan(values), axis=1)
        is_under = values <= 0
        below = np.max(values, axis=1, where=is_under, initial=-np.inf)
        above = np.min(values, axis=1, where=values > 0, initial=np.inf)
        rank = is_under.sum(axis=1) + np.maximum(below / (below - above), _TIE)
        # Beyond the last resample, every interval rejects and none says how strongly.
        beyond = np.minimum(1 / (count + 1), self._tail) / 2
        p: FloatArray = np.select(
            [count == 0, np.isinf(below), np.isinf(above)], [np.nan, beyond, 1], rank / (count + 1)
        )
        return p


def _spread(values: FloatArray) -> FloatArray:
    """The root of each row's sum of squared deviations, NaN aside."""
    count = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    deviations = values - np.nansum(values, axis=1, keepdims=True) / count
    spread: FloatArray = np.sqrt(np.sum(deviations**2, axis=1, where=~np.isnan(values)))
    return spread


def _t_quantile(df: FloatArray | None, probability: float) -> FloatArray:
    """Student's quantile, or the normal one where no degrees of freedom are given."""
    if df is None or np.isnan(df).all():
        return normal_quantile(probability)
    df = np.where(np.isnan(df), np.inf, df)
    if df.min() == df.max():  # As is usual. Each quantile is slow, and so is sorting out the rest.
        return special("stdtrit")(df.min(), probability)
    distinct, position = np.unique(df, return_inverse=True)
    return special("stdtrit")(distinct, probability)[position]


def _t_cdf(df: FloatArray | None, statistic: FloatArray) -> FloatArray:
    if df is None or np.isnan(df).all():
        return normal_cdf(statistic)
    return special("stdtr")(np.where(np.isnan(df), np.inf, df), statistic)
