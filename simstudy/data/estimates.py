"""What an estimator returns, for one data set or for a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data.arrays import BoolArray, FloatArray
from simstudy.data.status import FitStatus

#: The numbers that `Estimate` and `Estimates` both hold.
FIELDS = ("value", "se", "df", "lower", "upper", "p_value", "reject")
#: The default of `Estimates.value`, which is replaced once the block's length is known.
_NO_VALUE: FloatArray = np.empty(0)


@attrs.define
class Estimate:
    """One answer, from one data set. A test or some diagnostics, with no estimate, will do.

    Attributes:
        value: The estimate, if the method makes one. NaN is a failure.
        se: Its standard error. With it, the interval and p-value default to Wald's.
        df: Degrees of freedom, which make that interval and test Student's.
        lower: The lower end of the estimator's own interval.
        upper: The upper end.
        p_value: The estimator's own p-value.
        diagnostics: Numbers that become columns of the results.
        extra: Anything, for scores to read.
        reject: The estimator's own decision, which then counts in place of any p-value.
    """

    value: float | None = None
    se: float | None = None
    df: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    diagnostics: Mapping[str, float] | None = None
    extra: Any = None
    reject: bool | float | None = None


@attrs.define
class Estimates:
    """One estimand's estimates for a block. Arrays are `(replicates,)`, with NaN for "not given".

    Attributes:
        value: The estimates, of which NaN is a failure. A test, say, leaves this out.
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
        reject: The estimator's own decisions, true or 1 to reject. They overrule any p-value.
        has_value: Which replicates are meant to have an estimate, if not all are. Where `value` is
            left out, this is false and `value` is NaN throughout.
    """

    value: FloatArray = _NO_VALUE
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
    reject: FloatArray | BoolArray | None = None
    has_value: BoolArray | None = None

    def __attrs_post_init__(self) -> None:
        if self.value is not _NO_VALUE:
            return
        answers = (self.p_value, self.reject, self.lower, self.upper, *self.diagnostics.values())
        shapes = [np.shape(answer) for answer in answers if answer is not None]
        if not shapes:
            raise TypeError(
                "Estimates needs a value, a p_value, reject, an interval or diagnostics"
            )
        self.value = np.full(np.broadcast_shapes(*shapes), np.nan)
        self.has_value = np.zeros(self.value.shape, dtype=np.bool_)

    @property
    def lacks_value(self) -> BoolArray:
        """Which replicates have an answer that is not an estimate, `(replicates,)`."""
        if self.has_value is None:
            return np.zeros(np.shape(self.value), dtype=np.bool_)
        return ~self.has_value
