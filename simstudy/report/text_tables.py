"""The report's tables as text, which the terminal, the page and LaTeX each lay out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.report.alerts import LOWER_BOUND
from simstudy.report.data import Case, ReportData
from simstudy.results.criteria import CRITERION_ALPHA, differs
from simstudy.results.display import (
    Row,
    TextTable,
    label_text,
    rounded,
    scenario_text,
    significant,
    with_errors,
)

#: Enough replicates to see whether they come with truths.
_REPLICATES_TO_SEE_TRUTHS = 20


class CaptionedTable(NamedTuple):
    """A table, and the sentences that go under it."""

    table: TextTable
    caption: str


def main_tables(data: ReportData, most: int) -> dict[str, CaptionedTable]:
    """The summary, to `most` rows, and the criteria, by name. An empty one is left out."""
    tables = {"summary": summary_table(data, "summary", most), "criteria": criteria_table(data)}
    return {name: captioned for name, captioned in tables.items() if captioned.table.body}


def summary_table(data: ReportData, name: str, most: int) -> CaptionedTable:
    """`summary` or `summary_common`, with a row for each estimator and a column for each metric."""
    summary = data.arrow(name)
    most_rows_to_a_line = len({*data.metrics, *data.index.diagnostics})
    rows = summary.slice(0, (most + 1) * most_rows_to_a_line).to_pylist()
    names = (*data.key_names, "estimator", "estimand")
    lines = defaultdict(list)
    for row in rows:
        lines[tuple(row[name] for name in names)].append(row)
    caption = "Monte Carlo errors are in brackets."
    if data.manifest.has_refits:
        caption += (
            " Square brackets hold the SD over the refits, which is the error from learning."
            " Trust a difference only beyond both."
        )
    if any(scenario.is_learned for scenario in data.manifest.scenarios):
        caption += f" {LOWER_BOUND}"
    if len(lines) > most:
        caption += f" These are the first {most} rows; {name}.csv has them all."
    unshown = [label for label in data.manifest.metrics if label not in data.headline_metrics]
    if unshown and data.manifest.study.get("metrics"):
        caption += f" {name}.csv also has {', '.join(unshown)}."
    elif len(data.index.answers) > len({*data.index.answers} & {*data.headline_metrics}):
        caption += f" {name}.csv has more diagnostics."
    rows = [row for line in list(lines.values())[:most] for row in line]
    labels = _label_columns(rows, data.key_names)
    return CaptionedTable(_pivoted(rows, labels, data.headline_metrics), caption)


def _label_columns(rows: Sequence[Row], key_names: Sequence[str]) -> list[str]:
    """The estimator, n where it is known, and whatever else tells the summary's rows apart."""
    columns = []
    for name in (*key_names, "estimator", "estimand"):
        values = {row[name] for row in rows}
        has_value = bool(values - {None})
        if len(values) > 1 or (has_value and name in ("n", "estimator")):
            columns.append(name)
    return columns


def _pivoted(rows: Sequence[Row], labels: Sequence[str], metrics: Sequence[str]) -> TextTable:
    """A column for each of the metrics that has a value, and one for failures if there are any."""
    lines: dict[tuple[Any, ...], dict[str, str]] = defaultdict(dict)
    for row in rows:
        line = lines[tuple(row[name] for name in labels)]
        line["failed"] = str(row["failed"]) if row["failed"] else ""
        if row["metric"] in metrics:
            line[row["metric"]] = with_errors(row["value"], row["mcse"], row.get("refit_sd"))
    numbers = [name for name in (*metrics, "failed") if any(x.get(name) for x in lines.values())]
    body = [
        [*map(label_text, key), *(line.get(name, "") for name in numbers)]
        for key, line in lines.items()
    ]
    return TextTable([*labels, *numbers], body, len(labels))


def criteria_table(data: ReportData) -> CaptionedTable:
    """A row for each finding of each criterion."""
    labels = ["generator", "criterion", "size", "column", "statistic"]
    header = [*labels, "value", "genuine", "p_value", "p_adjusted", ""]
    body = []
    for result in data.criteria:
        if result.failure:
            row = [result.subject, result.criterion, str(result.size)]
            body.append([*row, *[""] * (len(header) - len(row) - 1), "failed"])
        for finding in result.findings:
            numbers = (finding.value, finding.genuine, finding.p_value, finding.p_adjusted)
            row = [result.subject, result.criterion, str(result.size)]
            row += [finding.column, finding.statistic]
            row += [significant(number, 3) for number in numbers]
            row.append("differs" if differs(finding) else "")
            body.append(row)
    caption = (
        f'"differs" marks an adjusted p-value under {CRITERION_ALPHA}. '
        '"genuine" is what genuine rows get.'
    )
    return CaptionedTable(TextTable(header, body, len(labels)), caption)


def truths_table(data: ReportData, most: int) -> CaptionedTable:
    """A row for each estimand and law."""
    cases = {}
    for case in data.cases:
        setting = scenario_text({"generator": case.scenario.generator, **case.scenario.factors})
        cases[case.estimand, setting, case.scenario.law] = case
    body = [
        [estimand, setting, truth]
        for (estimand, setting, _), case in list(cases.items())[:most]
        if (truth := _truth_text(data, case))
    ]
    caption = "Brackets hold the standard error of a truth that is computed."
    if data.manifest.has_refits:
        caption += " Each refit has its own truth, and this is their mean."
    if len(cases) > most:
        caption += f" These are the first {most}; estimates.parquet has them all."
    return CaptionedTable(TextTable(["estimand", "law", "truth"], body, 2), caption)


def _truth_text(data: ReportData, case: Case) -> str:
    """Empty for a case that has no truth and needs none, since nothing in it is an estimate."""
    if truth_and_se := data.truth(case):
        truth, standard_error = truth_and_se
        return rounded(truth, standard_error) if standard_error else f"{truth:.10g}"
    fits = data.fits(case, _REPLICATES_TO_SEE_TRUTHS)
    if any(np.isfinite(rows.truth).any() for rows in fits.values()):
        return "given with each replicate"
    if fits and all(np.isnan(rows.estimate).all() for rows in fits.values()):
        return ""
    return "not known"


def adjustments_table(data: ReportData, most: int) -> TextTable:
    """What `adjust` asked for, and what it achieved."""
    return _as_text(data.rows("adjustments", most), number_columns=2)


def comparisons_table(data: ReportData, most: int) -> TextTable:
    """The paired differences between estimators."""
    return _with_mcse(data.rows("comparisons", most), "value", heading="difference")


def convergence_table(data: ReportData, most: int) -> TextTable:
    """The rates of convergence."""
    return _with_mcse(data.rows("convergence", most), "rate", heading="rate")


def _with_mcse(rows: Sequence[Row], column: str, heading: str) -> TextTable:
    """The rows' labels, and then `column` with its Monte Carlo error in brackets."""
    numbers = (column, "mcse", "used", "sizes", "refit_sd")
    shown = []
    for row in rows:
        labels = {name: value for name, value in row.items() if name not in numbers}
        text = with_errors(row[column], row["mcse"], row.get("refit_sd"))
        shown.append({**labels, heading: text})
    return _as_text(shown, number_columns=1)


def _as_text(rows: Sequence[Row], number_columns: int) -> TextTable:
    """Without the columns that every table has, where they never vary."""
    if not rows:
        return TextTable([], [], 0)
    header = [
        name
        for name in rows[0]
        if name not in ("generator", "n", "estimand", "partial")
        or len({row[name] for row in rows}) > 1
    ]
    body = [[_cell_text(row[name]) for name in header] for row in rows]
    return TextTable(header, body, len(header) - number_columns)


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else str(value)
