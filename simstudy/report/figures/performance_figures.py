"""Figures of the summary: metrics against n, and lollipops."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from simstudy.data import FloatArray
from simstudy.report.data import Case, Performance, ReportData, comma_joined
from simstudy.report.figures.canvas import (
    GUIDE_LINE,
    MOST_PANELS,
    Drawing,
    LineStyle,
    how_many_shown,
    panel_grid,
    safe_label,
    separate_segments,
    series_style,
)
from simstudy.results.display import evenly

_Z_95 = 1.96
_IDEALLY_ZERO = (
    "bias",
    "relative_bias",
    "median_bias",
    "relative_se_error",
    "relative_precision",
    "mean_error",
    "spread_error",
    "calibration_shift",
)
_IDEALLY_ONE = ("relative_mse", "calibration_spread")
_COVERAGES = ("coverage", "bias_eliminated_coverage")
_PROPORTIONS = (*_COVERAGES, "rejection_rate", "failure_rate")
#: These go on a log scale when their largest value is `_LOG_SCALE_RATIO` times their smallest.
_POSITIVE = ("mse", "rmse", "empirical_se", "model_se", "interval_width", "seconds")
_LOG_SCALE_RATIO = 20
#: The estimators' points at one n are spread over this part of the distance to the next.
_DODGE = 0.2
_MOST_TICKS = 5
_LOLLIPOP_METRICS = ("bias", "empirical_se", "coverage")
_MOST_LOLLIPOP_CASES = 4


def ideal_value(data: ReportData, metric: str) -> float | None:
    """The value that a perfect estimator has, for the metrics where there is one."""
    if metric in _IDEALLY_ZERO:
        return 0.0
    if metric in _IDEALLY_ONE:
        return 1.0
    if metric in _COVERAGES:
        return data.manifest.level
    return None


def metric_values(
    data: ReportData, cases: Sequence[Case], metric: str
) -> tuple[FloatArray, FloatArray]:
    """A metric's values and errors, each (estimators, cases), and NaN if not finite.

    An error is the Monte Carlo one, combined with any SD over the refits.
    """
    unknown = Performance()
    performance = np.array(
        [
            [case.performance.get(metric, {}).get(estimator, unknown) for case in cases]
            for estimator in data.estimators
        ]
    )
    performance[~np.isfinite(performance)] = np.nan
    values, mcses, _, refit_sds = np.moveaxis(performance, -1, 0)
    return values, np.hypot(mcses, refit_sds)


def _refits_note(data: ReportData) -> str:
    return " They allow for the SD over the refits too." if data.manifest.has_refits else ""


def curves(data: ReportData) -> dict[str, list[Case]]:
    """The groups of cases that differ only in n, by title, each in order of n."""
    with_n = [case for case in data.cases if case.scenario.n]
    by_title: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(with_n, key=lambda case: case.scenario.n or 0):
        by_title[case.title(without="n")].append(case)
    return by_title


class _CurvePanel(NamedTuple):
    metric: str
    title: str
    cases: list[Case]


def against_n(data: ReportData, metrics: Sequence[str]) -> Drawing | None:
    """A panel for each metric and curve, with a line for each estimator."""
    wanted = [
        _CurvePanel(metric, title, cases)
        for metric, (title, cases) in itertools.product(metrics, curves(data).items())
        if any(case.known(metric) for case in cases)
    ]
    if not wanted:
        return None
    is_one_metric = len(metrics) == 1
    if is_one_metric:
        shown = evenly(wanted, MOST_PANELS)
        titles = [panel.title for panel in shown]
    else:
        shown = wanted
        titles = [comma_joined(panel.metric, panel.title) for panel in shown]

    legend = {label: series_style(position) for position, label in enumerate(data.estimators)}
    figure, grid = panel_grid(titles, columns=_columns_for(len(shown)), width=2.1, legend=legend)
    for axes, panel in zip(grid, shown):
        _draw_curves(axes, data, panel.metric, panel.cases)
        if is_one_metric:
            axes.set_ylabel(safe_label(panel.metric))

    subject = metrics[0] if is_one_metric else "Each metric"
    caption = f"{subject} against n, with 95% Monte Carlo intervals.{_refits_note(data)}"
    return Drawing(figure, caption + how_many_shown(len(shown), len(wanted), "panels"))


def _columns_for(panels: int) -> int:
    """Three, unless four save a row or three would take more than three rows."""
    return 4 if panels in (4, 7, 8) or panels > 9 else 3


def _draw_curves(axes: Axes, data: ReportData, metric: str, cases: Sequence[Case]) -> None:
    sizes = np.array([case.scenario.n for case in cases], dtype=float)
    log_n = np.log(sizes)
    values, errors = metric_values(data, cases, metric)
    lower, upper = values - _Z_95 * errors, values + _Z_95 * errors
    if metric in _PROPORTIONS:
        lower, upper = lower.clip(0, 1), upper.clip(0, 1)

    estimator_count = len(values)
    spacing = np.diff(log_n).min() if len(cases) > 1 else 1
    step = _DODGE * spacing / estimator_count
    for position in range(estimator_count):
        x = log_n + step * (position - (estimator_count - 1) / 2)
        style = series_style(position)
        axes.plot(x, values[position], **style)
        intervals = separate_segments(lower[position], upper[position])
        axes.plot(separate_segments(x, x), intervals, color=style["color"], linewidth=0.8)

    ideal = ideal_value(data, metric)
    if ideal is not None:
        axes.axhline(ideal, zorder=0, **GUIDE_LINE)
    if metric in _POSITIVE and np.nanmax(values) > _LOG_SCALE_RATIO * np.nanmin(values) > 0:
        axes.set_yscale("log")
        axes.minorticks_off()
    ticked = evenly(range(len(cases)), _MOST_TICKS)
    axes.set_xticks(log_n[ticked], [f"{n:.0f}" for n in sizes[ticked]])
    axes.set_xlabel("n")


def lollipop(data: ReportData) -> Drawing | None:
    """A panel for each of a few cases and metrics, with a stick for each estimator."""
    metrics = [metric for metric in _LOLLIPOP_METRICS if data.cases_with(metric)]
    if not metrics:
        metrics = [metric for metric in data.headline_metrics if data.cases_with(metric)]
        metrics = metrics[: len(_LOLLIPOP_METRICS)]
    if not metrics:
        return None
    cases = evenly(data.cases, _MOST_LOLLIPOP_CASES)
    panels = list(itertools.product(cases, metrics))
    titles = [comma_joined(metric, case.title()) for case, metric in panels]
    figure, grid = panel_grid(titles, columns=len(metrics), row_labels=data.estimators)
    for axes, (case, metric) in zip(grid, panels):
        _draw_lollipops(axes, data, metric, case)
    caption = f"Lollipops, with ticks at the 95% Monte Carlo limits.{_refits_note(data)}"
    return Drawing(figure, caption + how_many_shown(len(cases), len(data.cases)))


def _draw_lollipops(axes: Axes, data: ReportData, metric: str, case: Case) -> None:
    origin = ideal_value(data, metric) or 0
    axes.axvline(origin, **GUIDE_LINE)
    values, errors = metric_values(data, [case], metric)
    for row, (value, error) in enumerate(zip(values[:, 0], errors[:, 0])):
        style: LineStyle = series_style(row) | {"linestyle": "-", "markevery": [1]}
        axes.plot([origin, value], [row, row], **style)
        limits = [value - _Z_95 * error, value + _Z_95 * error]
        axes.plot(limits, [row, row], "|", color=style["color"], markersize=7)
