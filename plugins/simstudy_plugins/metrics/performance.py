"""Performance measures with Monte Carlo errors, after Morris, White and Crowther (2019).

Each works on errors, so a truth may differ by replicate. A function of several means gets its
error from its influence values, which assumes nothing of the estimates' distribution.
"""

from __future__ import annotations

import math

import numpy as np

import simstudy
from simstudy.interfaces import Array, Measure, Rows, mean_of

_EMPTY = Measure(math.nan, math.nan)
_WITH_TRUTH = ("estimate", "truth")
_INTERVAL = ("lower", "upper")


def _share(count: int, total: int) -> Measure:
    """Its error is half of Wilson's interval at one standard error, so it is never 0."""
    p = count / total
    return Measure(p, math.sqrt(total * p * (1 - p) + 0.25) / (total + 1))


def _with_truth_error(measure: Measure, rows: Rows, slope: float = 1.0) -> Measure:
    """The truth's own error is common to the replicates, so it does not average out."""
    truth_se = float(rows.truth_se.sum()) / len(rows) if "truth_se" in rows.columns else 0.0
    return Measure(measure.value, math.hypot(measure.mcse, slope * truth_se))


def _root(square: Measure) -> Measure:
    root = math.sqrt(square.value)
    return Measure(root, square.mcse / (2 * root) if root else 0.0)


def _squares(values: Array) -> Array:
    """Terms whose mean is the sample variance."""
    count = len(values)
    return (values - values.sum() / count) ** 2 * (count / (count - 1))


def _ratio(top: Array, bottom: Array) -> Measure:
    """A ratio of means over the same replicates."""
    if not (below := float(bottom.sum()) / len(bottom)):
        return _EMPTY
    ratio = float(top.sum()) / len(top) / below
    return Measure(ratio, mean_of(top - ratio * bottom).mcse / abs(below))


def _covers(rows: Rows, value: Array) -> Array:
    return (rows.lower <= value) & (value <= rows.upper)


@simstudy.metric(needs=_WITH_TRUTH)
def bias(rows: Rows) -> Measure:
    """The mean error."""
    return _with_truth_error(mean_of(rows.error), rows)


@simstudy.metric(needs=_WITH_TRUTH)
def relative_bias(rows: Rows) -> Measure:
    """The bias as a fraction of the mean truth. Empty where that cannot be told from 0."""
    truth = mean_of(rows.truth)
    if (
        abs(truth.value)
        <= 3 * _with_truth_error(Measure(0, truth.mcse if len(rows) > 1 else 0), rows).mcse
    ):
        return _EMPTY
    ratio = _ratio(rows.error, rows.truth)
    return _with_truth_error(ratio, rows, (1 + ratio.value) / truth.value)


@simstudy.metric(needs=_WITH_TRUTH)
def median_bias(rows: Rows) -> Measure:
    """The median error. Its Monte Carlo error comes from the order statistics around it."""
    ordered, count = np.sort(rows.error), len(rows)
    middle = (count - 1) / 2
    reach = min(math.sqrt(count), middle)
    low, median, high = np.interp(
        [middle - reach, middle, middle + reach], np.arange(count), ordered
    )
    mcse = (high - low) / (4 * reach) * math.sqrt(count) if reach else math.nan
    return _with_truth_error(Measure(median, mcse), rows)


@simstudy.metric(needs=("error",), least=2)
def empirical_se(rows: Rows) -> Measure:
    """The standard deviation of the errors. Its own error allows for heavy tails."""
    variance, count = mean_of(_squares(rows.error)), len(rows)
    spread = math.sqrt(variance.mcse**2 + 2 * variance.value**2 / (count * (count - 1)))
    return _root(Measure(variance.value, spread))


@simstudy.metric(needs=_WITH_TRUTH)
def mse(rows: Rows) -> Measure:
    """The mean squared error."""
    return mean_of(rows.error**2)


@simstudy.metric(needs=_WITH_TRUTH)
def rmse(rows: Rows) -> Measure:
    """The root of the mean squared error."""
    return _root(mean_of(rows.error**2))


@simstudy.metric(needs=("se",))
def model_se(rows: Rows) -> Measure:
    """The root of the mean squared standard error."""
    return _root(mean_of(rows.se**2))


@simstudy.metric(needs=("error", "se"), least=2)
def relative_se_error(rows: Rows) -> Measure:
    """By how many per cent the model standard error exceeds the empirical one."""
    ratio = _root(_ratio(rows.se**2, _squares(rows.error)))
    return Measure(100 * (ratio.value - 1), 100 * ratio.mcse)


@simstudy.metric(needs=("truth", *_INTERVAL), proportion=True)
def coverage(rows: Rows) -> Measure:
    """The share of intervals that hold the truth."""
    return _share(int(np.count_nonzero(_covers(rows, rows.truth))), len(rows))


@simstudy.metric(needs=("error", *_INTERVAL), proportion=True, least=2)
def bias_eliminated_coverage(rows: Rows) -> Measure:
    """The share of intervals that hold the truth plus the bias."""
    deviation = rows.error - rows.error.sum() / len(rows)
    centre, step = rows.estimate - deviation, 0.25 * math.sqrt(deviation @ deviation / len(rows))
    covered = _covers(rows, centre)
    share = _share(int(np.count_nonzero(covered)), len(rows))
    if share.value in (0, 1) or not step:
        return share
    # The bias is estimated too, which matters where intervals miss more on one side.
    above, below = (np.count_nonzero(_covers(rows, centre + x)) for x in (step, -step))
    return Measure(
        share.value, mean_of(covered + (above - below) / (2 * step * len(rows)) * deviation).mcse
    )


@simstudy.metric(needs=_INTERVAL)
def interval_width(rows: Rows) -> Measure:
    """The mean width of the intervals."""
    return mean_of(rows.upper - rows.lower)


@simstudy.metric(needs=("p_value",), proportion=True)
def rejection_rate(rows: Rows) -> Measure:
    """The share of p-values at or under alpha: size under the null, and otherwise power."""
    return _share(int(np.count_nonzero(rows.p_value <= rows.alpha)), len(rows))


@simstudy.metric(needs=_WITH_TRUTH, paired=True)
def relative_mse(rows: Rows) -> Measure:
    """The mean squared error over the reference estimator's."""
    assert rows.reference is not None
    return _ratio(rows.error**2, rows.reference.error**2)


@simstudy.metric(needs=("error",), paired=True, least=2)
def relative_precision(rows: Rows) -> Measure:
    """By how many per cent the precision exceeds the reference estimator's."""
    assert rows.reference is not None
    ratio = _ratio(_squares(rows.reference.error), _squares(rows.error))
    return Measure(100 * (ratio.value - 1), 100 * ratio.mcse)


@simstudy.metric(needs=(), proportion=True, least=0)
def failure_rate(rows: Rows) -> Measure:
    """The share of fits that failed."""
    total = len(rows) + rows.failed
    return _share(rows.failed, total) if total else _EMPTY


@simstudy.metric(needs=("seconds",))
def seconds(rows: Rows) -> Measure:
    """The mean time of a fit, with shared nuisance fits charged in full."""
    return mean_of(rows.seconds)
