"""Performance measures with Monte Carlo errors, after Morris, White and Crowther (2019).

Each works on errors, so a truth may differ by replicate. A function of several means gets its
error from its influence values, which assumes nothing of the estimates' distribution. Every array
has one value for each replicate.
"""

from __future__ import annotations

import math

import numpy as np

import simstudy
from simstudy.interfaces import BoolArray, FloatArray, Measure, Rows, mean_of, proportion_of

_EMPTY = Measure(math.nan, math.nan)
_WITH_TRUTH = ("estimate", "truth")
_INTERVAL = ("lower", "upper")
#: A mean truth within this many of its standard errors of 0 is no denominator.
_NEAR_ZERO = 3
#: How far the centre moves, in SDs of the errors, to find the slope of coverage in it.
_CENTRE_SHIFT = 0.25


def reference_of(rows: Rows) -> Rows:
    """The reference estimator's rows for the same replicates, which a paired metric is given."""
    if rows.reference is None:
        raise ValueError("a paired metric needs the rows of a reference estimator")
    return rows.reference


def _proportion_true(events: BoolArray) -> Measure:
    return proportion_of(int(np.count_nonzero(events)), len(events))


def _truth_se(rows: Rows) -> float:
    """The error of a truth that was computed by simulation, and otherwise 0."""
    if "truth_se" not in rows.columns:
        return 0.0
    return float(rows.truth_se.sum()) / len(rows)


def _with_truth_error(measure: Measure, rows: Rows, slope: float = 1.0) -> Measure:
    """Add the truth's own error, which is common to the replicates and so does not average out.

    `slope` is the measure's derivative in the truth, up to its sign.
    """
    return Measure(measure.value, math.hypot(measure.mcse, slope * _truth_se(rows)))


def _root(square: Measure) -> Measure:
    """The square root, with its error by the delta method."""
    root = math.sqrt(square.value)
    return Measure(root, square.mcse / (2 * root) if root else 0.0)


def _deviations(rows: Rows) -> tuple[FloatArray, int]:
    """Each error less its simulator's bias, and their degrees of freedom.

    Refits differ in bias, which is no part of an estimator's variance. Too few rows to tell their
    biases apart are taken as one simulator's.
    """
    count = len(rows)
    if rows.simulators == 1 or count < 2 * rows.simulators:
        return rows.error - float(rows.error.sum()) / count, count - 1
    _, simulator = np.unique(rows.replicate % rows.simulators, return_inverse=True)
    biases = np.bincount(simulator, rows.error) / np.bincount(simulator)
    return rows.error - biases[simulator], count - len(biases)


def _variance_terms(rows: Rows) -> FloatArray:
    """Squared deviations, scaled so that their mean is the errors' sample variance."""
    deviations, degrees_of_freedom = _deviations(rows)
    return deviations**2 * (len(rows) / degrees_of_freedom)


def _ratio_of_means(numerator: FloatArray, denominator: FloatArray) -> Measure:
    """mean(x) / mean(y) over the same replicates. Its influence is (x - ratio y) / mean(y)."""
    count = len(denominator)
    denominator_mean = float(denominator.sum()) / count
    if denominator_mean == 0:
        return _EMPTY
    ratio = float(numerator.sum()) / count / denominator_mean
    return Measure(ratio, mean_of(numerator - ratio * denominator).mcse / abs(denominator_mean))


def _percent_above_one(ratio: Measure) -> Measure:
    return Measure(100 * (ratio.value - 1), 100 * ratio.mcse)


def _covers(rows: Rows, value: FloatArray) -> BoolArray:
    is_covered: BoolArray = (rows.lower <= value) & (value <= rows.upper)
    return is_covered


@simstudy.metric(needs=_WITH_TRUTH)
def bias(rows: Rows) -> Measure:
    """How far the estimates lie above the truth, on average. Ideally 0."""
    return _with_truth_error(mean_of(rows.error), rows)


@simstudy.metric(needs=_WITH_TRUTH)
def relative_bias(rows: Rows) -> Measure:
    """The bias as a fraction of the truth. Ideally 0, and empty where the truth may be 0."""
    truth = mean_of(rows.truth)
    sampling_se = truth.mcse if len(rows) > 1 else 0.0
    if abs(truth.value) <= _NEAR_ZERO * math.hypot(sampling_se, _truth_se(rows)):
        return _EMPTY
    ratio = _ratio_of_means(rows.error, rows.truth)
    return _with_truth_error(ratio, rows, slope=(1 + ratio.value) / truth.value)


@simstudy.metric(needs=_WITH_TRUTH)
def median_bias(rows: Rows) -> Measure:
    """The median of the estimate less the truth, which wild estimates hardly move. Ideally 0.

    Note:
        Its Monte Carlo error is 1 / (2 f sqrt(R)) for R replicates, where the density f is
        estimated between the errors that lie sqrt(R) ranks to either side.
    """
    count = len(rows)
    middle = (count - 1) / 2
    half_width = min(math.sqrt(count), middle)
    ranks = [middle - half_width, middle, middle + half_width]
    low, median, high = np.interp(ranks, np.arange(count), np.sort(rows.error))
    mcse = (high - low) / (4 * half_width) * math.sqrt(count) if count > 1 else math.nan
    return _with_truth_error(Measure(median, mcse), rows)


@simstudy.metric(needs=("error",), least=2)
def empirical_se(rows: Rows) -> Measure:
    """How much the estimate's error varies between replicates, as an SD. Lower is better.

    Note:
        Its own error allows for heavy tails. For R replicates,
        Var(s^2) = (mu_4 - sigma^4) / R + 2 sigma^4 / (R (R - 1)).
    """
    count = len(rows)
    variance = mean_of(_variance_terms(rows))
    mcse = math.sqrt(variance.mcse**2 + 2 * variance.value**2 / (count * (count - 1)))
    return _root(Measure(variance.value, mcse))


@simstudy.metric(needs=_WITH_TRUTH)
def mse(rows: Rows) -> Measure:
    """The mean squared distance from the truth, which is bias² plus variance. Lower is better."""
    return mean_of(rows.error**2)


@simstudy.metric(needs=_WITH_TRUTH)
def rmse(rows: Rows) -> Measure:
    """Root mean squared error: the typical distance from the truth. Lower is better."""
    return _root(mean_of(rows.error**2))


@simstudy.metric(needs=("se",))
def model_se(rows: Rows) -> Measure:
    """The typical standard error that is reported (root mean square). Ideally the empirical SE."""
    return _root(mean_of(rows.se**2))


@simstudy.metric(needs=("error", "se"), least=2)
def relative_se_error(rows: Rows) -> Measure:
    """By how many per cent the reported standard error exceeds the empirical one. Ideally 0."""
    variance_ratio = _ratio_of_means(rows.se**2, _variance_terms(rows))
    return _percent_above_one(_root(variance_ratio))


@simstudy.metric(needs=("truth", "is_covered"), proportion=True)
def coverage(rows: Rows) -> Measure:
    """The share of intervals that hold the truth. Ideally the confidence level.

    Note:
        An interval that is undefined counts as a miss.
    """
    return _proportion_true(rows.is_covered == 1)


@simstudy.metric(needs=("error", *_INTERVAL), proportion=True, least=2)
def bias_eliminated_coverage(rows: Rows) -> Measure:
    """The coverage that there would be without the bias. Ideally the confidence level."""
    count = len(rows)
    deviations, _ = _deviations(rows)
    centre = rows.estimate - deviations
    is_covered = _covers(rows, centre)
    covered = _proportion_true(is_covered)
    shift = _CENTRE_SHIFT * math.sqrt(deviations @ deviations / count)
    if covered.value in (0, 1) or shift == 0:
        return covered

    # The bias is estimated too, which matters where intervals miss more on one side.
    above = np.count_nonzero(_covers(rows, centre + shift))
    below = np.count_nonzero(_covers(rows, centre - shift))
    slope = (above - below) / (2 * shift * count)
    return Measure(covered.value, mean_of(is_covered + slope * deviations).mcse)


@simstudy.metric(needs=_INTERVAL)
def interval_width(rows: Rows) -> Measure:
    """The mean width of the intervals. Narrower is better, so long as coverage holds."""
    return mean_of(rows.upper - rows.lower)


@simstudy.metric(needs=("is_rejected",), proportion=True)
def rejection_rate(rows: Rows) -> Measure:
    """The share of tests that reject. Ideally alpha under the null, and otherwise high.

    Under the null it is the type I error, and otherwise the power.
    """
    return _proportion_true(rows.is_rejected == 1)


@simstudy.metric(needs=_WITH_TRUTH, paired=True)
def relative_mse(rows: Rows) -> Measure:
    """The mean squared error over the reference estimator's. Under 1 is better than it."""
    return _ratio_of_means(rows.error**2, reference_of(rows).error ** 2)


@simstudy.metric(needs=("error",), paired=True, least=2)
def relative_precision(rows: Rows) -> Measure:
    """The per cent gain in precision (1 / variance) on the reference. Above 0 is better."""
    reference = reference_of(rows)
    ratio = _ratio_of_means(_variance_terms(reference), _variance_terms(rows))
    return _percent_above_one(ratio)


@simstudy.metric(needs=(), proportion=True, least=0)
def failure_rate(rows: Rows) -> Measure:
    """The share of fits that failed. Ideally 0."""
    attempted = len(rows) + rows.failed
    return proportion_of(rows.failed, attempted) if attempted else _EMPTY


@simstudy.metric(needs=("seconds",))
def seconds(rows: Rows) -> Measure:
    """The mean time of a fit, with shared nuisance fits charged in full. Lower is better."""
    return mean_of(rows.seconds)
