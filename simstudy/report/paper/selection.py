"""The rows of the summary that a table shows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from simstudy.report.data import ReportData
from simstudy.report.paper.rounding import Figure
from simstudy.results.manifest import ScenarioRecord
from simstudy.spec.table_layout import TableLayout

#: One estimator's fits of one estimand in one scenario, by a level of each of `Selection.factors`.
Fits = tuple[Any, ...]

#: The summary is turned into Python's values this many rows at a time.
_BATCH_ROWS = 10_000


@attrs.frozen
class Selection:
    """The figures of one table, before they have a place in it.

    Attributes:
        factors: `generator`, the study's factors, `n`, `estimand` and `estimator`.
        levels: Each one's levels among the figures, in the order to show them in.
        varying: Those with several levels, but for the values that only spell out a bundle's.
        metrics: The metrics among the figures, in that order too.
        figures: Each figure, by its fits and its metric.
        failed: How many of those fits failed.
        scenarios: The scenarios that have figures.
        is_cut: Whether the summary has further fits, which were left out for their number.
    """

    factors: list[str]
    levels: dict[str, list[Any]]
    varying: list[str]
    metrics: list[str]
    figures: dict[tuple[Fits, str], Figure]
    failed: dict[Fits, int]
    scenarios: list[ScenarioRecord]
    is_cut: bool


def select(data: ReportData, layout: TableLayout, most: float = math.inf) -> Selection:
    """The figures of a layout's metrics and `where`, for the `most` first sets of fits."""
    scenario_keys = [*(name for name in data.key_names if name != "n"), "n"]
    factors = [*scenario_keys, "estimand", "estimator"]
    figures: dict[tuple[Fits, str], Figure] = {}
    failed: dict[Fits, int] = {}
    is_cut = False
    for fits, metric, figure, failures in _summary_rows(data, layout, factors):
        if len(failed) >= most and fits not in failed:
            is_cut = True
            break
        figures[fits, metric] = figure
        failed[fits] = failures

    metrics = _metrics_shown(data, layout, figures)
    in_figures = {fits[: len(scenario_keys)] for fits in failed}
    scenarios = [
        scenario
        for scenario in data.manifest.scenarios
        if tuple(map(scenario.keys.get, scenario_keys)) in in_figures
    ]
    levels = {name: _in_order(data, layout, name, xs) for name, xs in zip(factors, zip(*failed))}
    return Selection(
        factors,
        levels,
        [name for name in levels if len(levels[name]) > 1 and name not in data.manifest.bundled],
        metrics,
        {key: figure for key, figure in figures.items() if key[1] in metrics},
        failed,
        scenarios,
        is_cut,
    )


def _summary_rows(
    data: ReportData, layout: TableLayout, factors: Sequence[str]
) -> Iterator[tuple[Fits, str, Figure, int]]:
    """The fits, metric, figure and number of failures of each row that the layout selects."""
    metrics = set(layout.metrics or data.headline_metrics)
    where = [(factors.index(name), set(levels)) for name, levels in layout.where.items()]
    summary = data.arrow("summary")
    numbers = [name for name in Figure._fields if name in summary.column_names]
    for start in range(0, len(summary), _BATCH_ROWS):
        columns = summary.slice(start, _BATCH_ROWS).select([*factors, "metric", "failed", *numbers])
        batch = columns.to_pydict()
        for fits, metric, figure, failures in zip(
            zip(*(batch[name] for name in factors)),
            batch["metric"],
            zip(*(batch[name] for name in numbers)),
            batch["failed"],
        ):
            if metric in metrics and all(fits[position] in levels for position, levels in where):
                known = [math.nan if number is None else float(number) for number in figure]
                yield fits, metric, Figure(*known), failures


def _metrics_shown(
    data: ReportData, layout: TableLayout, figures: dict[tuple[Fits, str], Figure]
) -> list[str]:
    """Those that the layout names; or the usual ones, but for any that have no value at all."""
    present = {metric for _, metric in figures}
    with_values = {x for (_, x), figure in figures.items() if not math.isnan(figure.value)}
    if layout.metrics:
        return [metric for metric in layout.metrics if metric in present]
    return [metric for metric in data.headline_metrics if metric in (with_values or present)]


def _in_order(
    data: ReportData, layout: TableLayout, factor: str, levels: Sequence[Any]
) -> list[Any]:
    """A factor's distinct levels, in the order of `where` or else of the study."""
    distinct = dict.fromkeys(levels)
    if factor in layout.where:
        return [level for level in layout.where[factor] if level in distinct]
    if factor == "estimator":
        return [label for label in data.estimators if label in distinct]
    # Where scenarios are excluded, a later level may be the first to appear.
    if data.manifest.study.get("exclude") and all(type(x) in (int, float) for x in distinct):
        return sorted(distinct)
    return list(distinct)
