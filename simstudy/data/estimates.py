"""What an estimator returns, for one data set or for a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from simstudy.data.arrays import BoolArray, FloatArray
from simstudy.data.status import FitStatus

#: The numbers that `Estimate` and `Estimates` both hold.
FIELDS = ("value", "se", "df", "lower", "upper", "p_value")


@attrs.define
class Estimate:
    """One estimate, from one data set.

    Attributes:
        value: The estimate.
        se: Its standard error. With it, the interval and p-value default to Wald's.
        df: Degrees of freedom, which make that interval and test Student's.
        lower: The lower end of the estimator's own interval.
        upper: The upper end.
        p_value: The estimator's own p-value.
        diagnostics: Numbers that become columns of the results.
        extra: Anything, for scores to read.
    """

    value: float
    se: float | None = None
    df: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    diagnostics: Mapping[str, float] | None = None
    extra: Any = None


@attrs.define
class Estimates:
    """One estimand's estimates for a block. Arrays are `(replicates,)`, with NaN for "not given".

    Attributes:
        value: The estimates.
        se: Their standard errors. With them, the intervals and p-values default to Wald's.
        df: Degrees of freedom, which make those intervals and tests Student's.
        lower: The lower ends of the estimator's own intervals.
        upper: The upper ends.
        p_value: The estimator's own p-values.
        diagnostics: Numbers that become columns of the results.
        extra: From a replicate's position to anything, for scores to read.
        status: The replicates that failed or warned, and why.
        wald: False leaves a missing interval or p-value empty.
        given: Which replicates have a row for this estimand, if not all do.
        seconds: Each fit's own time, shared work aside, where fits are timed one by one.
        rank: From the truths to the share of each posterior that lies under its truth.
        rows_used: Which rows each fit saw, `(replicates, n)`, if not all of them.
        resampled: The estimates of a bootstrap's resamples, `(replicates, resamples)`. An interval
            beside them is their percentile interval, and the p-value is found by inverting it.
    """

    value: FloatArray
    se: FloatArray | None = None
    df: FloatArray | None = None
    lower: FloatArray | None = None
    upper: FloatArray | None = None
    p_value: FloatArray | None = None
    diagnostics: dict[str, FloatArray] = attrs.field(factory=dict)
    extra: Callable[[int], Any] | None = None
    status: FitStatus = attrs.field(factory=FitStatus)
    wald: bool = True
    given: BoolArray | None = None
    seconds: FloatArray | None = None
    rank: Callable[[FloatArray], FloatArray] | None = None
    rows_used: BoolArray | None = None
    resampled: FloatArray | None = None
