"""What a figure's axis or colours measure: a metric, and the value that it is held against.

A rejection rate is three measures, which never share a scale: the type I error where the null is
true, the power where it is false, and the plain rate where that is not known.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.data import FloatArray
from simstudy.report.data import Case, Performance, ReportData
from simstudy.report.figures.labels import percent
from simstudy.report.metric_kinds import POSITIVE, PROPORTIONS, built_in_name, ideal_value

Z_95 = 1.96
USUAL_POWER = 0.8
#: A value is wild if it is so many times the usual one.
WILD_RATIO = 20
_USUAL_QUANTILE = 0.85

#: A positive measure goes on a log scale when its largest value is so many times its smallest.
_LOG_SCALE_RATIO = 20
_ABBREVIATIONS = ("mse", "rmse", "se")


class Cells(NamedTuple):
    """A measure's values, their errors and their numbers of fits, each (estimators, cases).

    An error is the Monte Carlo one, combined with any SD over the refits. NaN stands for a value
    that is unknown or infinite.
    """

    values: FloatArray
    errors: FloatArray
    used: FloatArray


@attrs.frozen(eq=False)
class Measure:
    """A metric in some cases.

    Attributes:
        name: Begins the names of its figures.
        title: Labels its axis.
        metric: The metric's label in the summary.
        built_in: The name of the built-in metric that it is, if any.
        cases: The cases in which some estimator has a finite value.
        estimators: The estimators that have one in some case.
        ideal: The value that a perfect estimator has, if there is one.
        target: The value that it should reach, if more is better still.
    """

    name: str
    title: str
    metric: str
    built_in: str
    cases: list[Case]
    estimators: list[str]
    ideal: float | None = None
    target: float | None = None

    @property
    def reference(self) -> float | None:
        """Where its line is drawn."""
        return self.target if self.ideal is None else self.ideal

    @property
    def is_proportion(self) -> bool:
        """Whether it is shown as a percentage."""
        return self.built_in in PROPORTIONS

    @property
    def is_of_tests(self) -> bool:
        """Whether it is a rejection rate."""
        return self.built_in == "rejection_rate"

    def needs_log_scale(self, values: FloatArray) -> bool:
        """Whether it is always positive, and these values of it are far apart."""
        return self.built_in in POSITIVE and spans_orders_of_magnitude(values)

    def cells(self, cases: Sequence[Case], estimators: Sequence[str]) -> Cells:
        """NaN in a case that is not one of its own."""
        unknown, its_cases = Performance(), set(self.cases)
        columns = [case.performance[self.metric] if case in its_cases else {} for case in cases]
        table = np.array([[column.get(name, unknown) for column in columns] for name in estimators])
        table[~np.isfinite(table)] = np.nan
        values, mcses, used, _, refit_sds = np.moveaxis(table, -1, 0)
        return Cells(values, np.hypot(mcses, refit_sds), used)

    def limits(self, cells: Cells) -> tuple[FloatArray, FloatArray]:
        """The ends of the 95% Monte Carlo intervals, each (estimators, cases)."""
        lower, upper = cells.values - Z_95 * cells.errors, cells.values + Z_95 * cells.errors
        if self.is_proportion:
            return lower.clip(0, 1), upper.clip(0, 1)
        if self.built_in in POSITIVE:
            return lower.clip(min=0), upper
        return lower, upper

    def band(self, cells: Cells) -> tuple[float, float] | None:
        """Where 95% of proportions fall if the ideal holds, at the median number of fits."""
        if not self.is_proportion or self.ideal is None:
            return None
        fits = np.median(cells.used[~np.isnan(cells.values)])
        half_width = Z_95 * math.sqrt(self.ideal * (1 - self.ideal) / fits)
        return max(self.ideal - half_width, 0), min(self.ideal + half_width, 1)

    def infinite_values(self, cases: Sequence[Case]) -> int:
        """How many of its values in these cases no axis can show."""
        known = [case.known(self.metric) for case in set(cases) & set(self.cases)]
        return sum(math.isinf(cell.value) for column in known for cell in column.values())


def spans_orders_of_magnitude(values: FloatArray) -> bool:
    """Whether the values are all positive, and too far apart for a linear scale."""
    return bool(np.nanmax(values) > _LOG_SCALE_RATIO * np.nanmin(values) > 0)


def usual_size(values: FloatArray) -> float:
    """A size that most values are under, even if a few or a whole estimator's are wild.

    `values` is (estimators, cases).
    """
    sizes = np.abs(values[~np.isnan(values).all(axis=1)])
    of_all = np.nanquantile(sizes, _USUAL_QUANTILE, method="lower")
    by_estimator = np.nanquantile(sizes, _USUAL_QUANTILE, axis=1, method="lower")
    of_middle_estimator = np.quantile(by_estimator, 0.5, method="lower") or np.inf
    return float(min(of_all, WILD_RATIO * of_middle_estimator))


def measures_of(data: ReportData, metric: str) -> list[Measure]:
    """One measure, or three for a rejection rate. Any of them may have no cases."""
    built_in = built_in_name(data, metric)

    def measure(
        name: str,
        title: str,
        cases: Sequence[Case],
        ideal: float | None = None,
        target: float | None = None,
    ) -> Measure:
        finite = {case: _with_finite_values(case, metric) for case in cases}
        seen = set().union(*finite.values())
        estimators = [estimator for estimator in data.estimators if estimator in seen]
        cases = [case for case in cases if finite[case]]
        return Measure(name, title, metric, built_in, cases, estimators, ideal, target)

    title = _title(metric) if metric == built_in else metric
    if built_in != "rejection_rate":
        return [measure(metric, title, data.cases, ideal_value(data, metric))]
    return [
        measure("type_i_error", "Type I error", data.null_cases, ideal=data.manifest.alpha),
        measure("power", "Power", data.alternative_cases, target=USUAL_POWER),
        measure(metric, title, data.unexplained_cases),
    ]


def known_measures(data: ReportData, metrics: Sequence[str]) -> list[Measure]:
    """The measures of these metrics that have any value."""
    return [x for metric in metrics if metric for x in measures_of(data, metric) if x.cases]


def _with_finite_values(case: Case, metric: str) -> set[str]:
    cells = case.performance.get(metric, {})
    return {estimator for estimator, cell in cells.items() if math.isfinite(cell.value)}


def _title(built_in: str) -> str:
    """`Empirical SE` for `empirical_se`."""
    words = [word.upper() if word in _ABBREVIATIONS else word for word in built_in.split("_")]
    title = " ".join(words)
    return title[0].upper() + title[1:]


def cases_of(data: ReportData, measures: Sequence[Measure]) -> list[Case]:
    """The cases that have any of the measures, in the summary's order."""
    with_values = {case for measure in measures for case in measure.cases}
    return [case for case in data.cases if case in with_values]


def estimators_of(data: ReportData, measures: Sequence[Measure]) -> list[str]:
    """The estimators that have any of the measures, in the study's order."""
    with_values = {estimator for measure in measures for estimator in measure.estimators}
    return [estimator for estimator in data.estimators if estimator in with_values]


def metrics_of(measures: Sequence[Measure]) -> list[str]:
    """The labels of their metrics, each once."""
    return list(dict.fromkeys(measure.metric for measure in measures))


def reference_text(measure: Measure) -> str:
    """`the nominal 95%`, or nothing if the measure has no line."""
    if measure.target is not None:
        return f"the usual aim of {percent(measure.target)}"
    if measure.ideal is None:
        return ""
    if measure.is_proportion:
        return f"the nominal {percent(measure.ideal)}"
    return f"the ideal of {measure.ideal:g}"


def reference_sentences(measures: Sequence[Measure]) -> str:
    """For a caption, after a space: what the grey lines and bands are."""
    with_line = [measure for measure in measures if measure.reference is not None]
    if not with_line:
        return ""
    if len(with_line) == 1:
        text = f" The grey line is {reference_text(with_line[0])}."
    else:
        text = " A grey line is the ideal value"
        has_power = any(measure.target is not None for measure in with_line)
        text += f", or for power the usual aim of {percent(USUAL_POWER)}." if has_power else "."
    if any(measure.is_proportion and measure.ideal is not None for measure in with_line):
        text += " Monte Carlo error alone keeps a sound method in the grey band 19 times in 20."
    return text


def infinity_sentence(measures: Sequence[Measure], cases: Sequence[Case]) -> str:
    """Says how many values are left out for being infinite, if any are."""
    count = sum(measure.infinite_values(cases) for measure in measures)
    return f"Infinite values are left out: {count}." if count else ""
