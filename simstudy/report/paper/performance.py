"""The summary's figures, laid out in rows and columns. Each cell is one row of the summary."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from simstudy.report.alerts import LOWER_BOUND
from simstudy.report.data import ReportData
from simstudy.report.paper.rounding import (
    NO_VALUE,
    Figure,
    figure_text,
    number_text,
    steady_decimals,
    warranted_decimals,
)
from simstudy.report.paper.selection import Selection, select
from simstudy.report.paper.table import Column, Table
from simstudy.results.display import label_text
from simstudy.spec.table_layout import FAILED, FIGURE_KEYS, TableLayout

#: The default table stops here, which is over a hundred pages. A study's own tables never stop.
_MOST_DEFAULT_ROWS = 5000
#: In a column's head, the levels of these speak for themselves. The others read `n = 100`.
_NAMED_LEVELS = ("generator", *FIGURE_KEYS)

#: One level of each of the factors that the rows, or the columns, run over.
_Levels = tuple[Any, ...]


@attrs.frozen
class _Failures:
    """Takes a metric's place for the number of failed fits. No metric's label can equal it."""


_FAILURES = _Failures()


def default_table(data: ReportData) -> Table | None:
    """A row for each scenario and estimator, and a column for each of the main metrics."""
    selection = select(data, TableLayout(), _MOST_DEFAULT_ROWS)
    if not selection.figures:
        return None
    shown = {*selection.varying, "estimator"}
    if selection.levels["n"] != [None]:
        shown.add("n")
    rows = [name for name in selection.factors if name in shown]
    table = _Pivot(data, TableLayout(rows=rows), selection).table()

    notes = list(table.notes)
    if selection.is_cut:
        notes.append(f"These are the first {len(table.labels):,} rows; summary.csv has them all.")
    if unshown := [x for x in _chosen_metrics(data) if x not in data.headline_metrics]:
        notes.append(f"summary.csv also has {', '.join(unshown)}.")
    return attrs.evolve(table, notes=notes)


def declared_table(data: ReportData, layout: TableLayout) -> Table:
    """One of the tables under the study's `tables:`."""
    selection = select(data, layout)
    if not selection.figures:
        note = 'The summary has no figure with the levels under "where", and these metrics.'
        return Table((), [()], [Column(("",), [NO_VALUE])], [note], layout.caption)
    return _Pivot(data, layout, selection).table()


def _chosen_metrics(data: ReportData) -> list[str]:
    """The metrics that the study lists, and the answers of estimators with no estimate."""
    listed = list(data.manifest.metrics) if data.lists_its_metrics else []
    return [*listed, *data.index.answers]


class _Pivot:
    """Places a selection's figures in the rows and the columns of a layout."""

    def __init__(self, data: ReportData, layout: TableLayout, selection: Selection) -> None:
        self._data = data
        self._layout = layout
        self._selection = selection
        self._rows, self._columns = _placed(layout, selection)
        self._figures: dict[str, list[Figure]] = defaultdict(list)
        for (_, metric), figure in selection.figures.items():
            self._figures[metric].append(figure.times(layout.scale_of(metric)))
        self._decimals = {metric: steady_decimals(x) for metric, x in self._figures.items()}

    def table(self) -> Table:
        """The table, with its notes."""
        cells = self._cells()
        rows = self._in_order({row for row, _ in cells}, self._rows)
        columns = self._in_order({column for _, column in cells}, self._columns)
        labels = self._texts(rows, self._rows, are_heads=False)
        heads = self._texts(columns, self._columns, are_heads=True)
        if not self._columns:
            heads = [("value",)]
        body = [[cells.get((row, column), NO_VALUE) for row in rows] for column in columns]
        return Table(
            tuple(map(self._layout.heading_of, self._rows)),
            labels,
            list(map(Column, heads, body)),
            self._notes(has_gaps=any(NO_VALUE in column for column in body)),
            self._layout.caption,
            tuple(map(self._layout.heading_of, _NAMED_LEVELS)),
        )

    def _cell(self, metric: str, figure: Figure) -> str:
        scaled = figure.times(self._layout.scale_of(metric))
        decimals = self._layout.digits_of(metric)
        if decimals is None:
            decimals = warranted_decimals(scaled, self._decimals[metric])
        return figure_text(scaled, decimals, self._layout.mcse)

    def _cells(self) -> dict[tuple[_Levels, _Levels], str]:
        """Each cell's text, by its row and its column."""
        factors = [*self._selection.factors, "metric"]
        in_rows = [factors.index(name) for name in self._rows]
        in_columns = [factors.index(name) for name in self._columns]

        def place(fits: _Levels, metric: object) -> tuple[_Levels, _Levels]:
            levels = (*fits, metric)
            return tuple([levels[i] for i in in_rows]), tuple([levels[i] for i in in_columns])

        figures = self._selection.figures.items()
        cells = {place(fits, metric): self._cell(metric, x) for (fits, metric), x in figures}

        # Failures get a line of their own, along the metrics, wherever it has more than zeros.
        along = 0 if "metric" in self._rows else 1
        failed = {place(fits, _FAILURES): count for fits, count in self._selection.failed.items()}
        lines = {cell[along] for cell, count in failed.items() if count}
        return cells | {cell: str(count) for cell, count in failed.items() if cell[along] in lines}

    def _in_order(self, lines: Iterable[_Levels], factors: Sequence[str]) -> list[_Levels]:
        levels = {**self._selection.levels, "metric": [*self._selection.metrics, _FAILURES]}
        ranks = [{level: rank for rank, level in enumerate(levels[name])} for name in factors]
        return sorted(lines, key=lambda line: [rank[level] for rank, level in zip(ranks, line)])

    def _texts(
        self, lines: Sequence[_Levels], factors: Sequence[str], are_heads: bool
    ) -> list[tuple[str, ...]]:
        """The labels of each row, or the heads of each column."""
        texts = [
            {level: self._level_text(name, level, are_heads) for level in set(levels)}
            for name, levels in zip(factors, zip(*lines))
        ]
        return [tuple([text[level] for text, level in zip(texts, line)]) for line in lines]

    def _level_text(self, factor: str, level: object, is_head: bool = False) -> str:
        layout = self._layout
        if level is _FAILURES:
            return layout.heading_of(FAILED)
        label = layout.label_of(factor, level)
        if label is not None:
            return label
        text = "" if level is None else label_text(level)
        if factor == "metric" and layout.scale_of(text) != 1:
            return f"{text} (×{layout.scale_of(text):g})"
        if is_head and factor not in _NAMED_LEVELS:
            return f"{layout.heading_of(factor)} = {text}"
        return text

    def _notes(self, has_gaps: bool) -> list[str]:
        notes = [self._setting_note(), *self._scale_notes(), self._error_note()]
        figures = self._selection.figures.values()
        if any(not math.isnan(figure.refit_sd) for figure in figures):
            notes.append(
                "Square brackets hold the SD over the refits, which is the error from learning."
            )
        if any(scenario.is_learned for scenario in self._selection.scenarios):
            notes.append(LOWER_BOUND)
        if any(self._selection.failed.values()):
            failed = self._layout.heading_of(FAILED)
            notes.append(f"“{failed}” counts the fits that failed; figures rest on the others.")
        if has_gaps:
            notes.append("A dash marks a figure that does not exist.")
        if absent := [x for x in self._layout.metrics if x not in self._figures]:
            notes.append(f"There are no figures for {self._metrics_text(absent)}.")
        return [note for note in notes if note]

    def _setting_note(self) -> str:
        """The number of replicates, and the levels that `where` fixes out of sight."""
        counts = [scenario.replicates for scenario in self._selection.scenarios]
        fewest, most = min(counts), max(counts)
        replicates = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        fixed = []
        for name in self._layout.where:
            if name not in self._rows and name not in self._columns:
                levels = [self._level_text(name, x) for x in self._selection.levels[name]]
                fixed.append(f"{self._layout.heading_of(name)} = {' or '.join(levels)}")

        sentences = [f"For {', '.join(fixed)}."] if fixed else []
        # Rows that were computed elsewhere, or that are not all there yet, may be fewer.
        if self._data.manifest.study and not self._data.index.partial:
            sentences.append(f"Each scenario has {replicates} replicates.")
        return " ".join(sentences)

    def _scale_notes(self) -> list[str]:
        by_scale: dict[float, list[str]] = defaultdict(list)
        for metric in self._selection.metrics:
            by_scale[self._layout.scale_of(metric)].append(metric)
        return [
            f"Multiplied by {scale:g}: {self._metrics_text(metrics)}."
            for scale, metrics in by_scale.items()
            if scale != 1
        ]

    def _error_note(self) -> str:
        largest = {}
        for metric in self._selection.metrics:
            errors = [x.mcse for x in self._figures[metric] if not math.isnan(x.mcse)]
            if errors:
                largest[metric] = max(errors)
        if not largest:
            return ""
        if self._layout.mcse:
            return "Monte Carlo standard errors are in brackets."
        bounds = [
            f"{number_text(error, steady_decimals([Figure(error, error)]))} "
            f"for {self._metrics_text([metric])}"
            for metric, error in largest.items()
        ]
        return f"The largest Monte Carlo standard error is {'; '.join(bounds)}."

    def _metrics_text(self, metrics: Iterable[str]) -> str:
        return ", ".join(self._layout.label_of("metric", name) or name for name in metrics)


def _placed(layout: TableLayout, selection: Selection) -> tuple[list[str], list[str]]:
    """What the rows and the columns run over, once every factor that varies has a place.

    It joins the rows, unless the columns already fix its level, as a bundle may fix n.
    """
    unplaced = [name for name in selection.varying if name not in (*layout.rows, *layout.columns)]
    to_columns = [name for name in unplaced if _is_fixed_by(layout.columns, name, selection)]
    to_rows = [name for name in unplaced if name not in to_columns]
    rows = [name for name in to_rows if name != "estimator"] + layout.rows
    if "estimator" in to_rows:
        rows.append("estimator")

    columns = [*layout.columns, *to_columns]
    if "metric" not in (*rows, *columns):
        is_alone = len(selection.metrics) == 1 and not any(selection.failed.values())
        columns.insert(0 if is_alone else len(columns), "metric")
    return rows, columns


def _is_fixed_by(others: Sequence[str], factor: str, selection: Selection) -> bool:
    """Whether the factor has one level for each combination of the others' levels."""
    positions = {name: i for i, name in enumerate(selection.factors)}
    given = [positions[name] for name in others if name != "metric"]
    level_at: dict[_Levels, object] = {}
    for fits in selection.failed:
        level = fits[positions[factor]]
        if level_at.setdefault(tuple(fits[i] for i in given), level) != level:
            return False
    return True
