"""The main tables as text, for the terminal, a notebook and the page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from simstudy.report.alerts import LOWER_BOUND
from simstudy.report.data import ReportData
from simstudy.results.criteria import CRITERION_ALPHA, differs
from simstudy.results.display import (
    Row,
    TextTable,
    label_text,
    significant,
    with_errors,
)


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
    rows, total = summary_lines(data, name, most)
    sentences = [errors_caption(data), cut_notice(min(most, total), total, f"{name}.csv")]
    unshown = [label for label in data.manifest.metrics if label not in data.headline_metrics]
    if unshown and data.lists_its_metrics:
        sentences.append(f"{name}.csv also has {', '.join(unshown)}.")
    elif len(data.index.answers) > len({*data.index.answers} & {*data.headline_metrics}):
        sentences.append(f"{name}.csv has more diagnostics.")
    table = _pivoted(rows, _label_columns(rows, data.key_names), data.headline_metrics)
    return CaptionedTable(table, " ".join(filter(None, sentences)))


def summary_lines(data: ReportData, name: str, most: int) -> tuple[list[Row], int]:
    """The rows of a summary that make its first `most` lines, and how many lines it has in all.

    A line is one estimator in one case, and has a row for each metric.
    """
    summary = data.arrow(name)
    most_rows = (most + 1) * len({*data.metrics, *data.index.diagnostics})
    names = (*data.key_names, "estimator", "estimand")
    lines = defaultdict(list)
    for row in summary.slice(0, most_rows).to_pylist():
        lines[tuple(row[name] for name in names)].append(row)
    total = len(lines)
    if summary.num_rows > most_rows:
        total = max(metric["counts"] for metric in summary["metric"].value_counts().to_pylist())
    return [row for line in list(lines.values())[:most] for row in line], total


def errors_caption(data: ReportData) -> str:
    """What the brackets after a measure hold."""
    caption = "Monte Carlo errors are in brackets."
    if data.manifest.has_refits:
        caption += (
            " Square brackets hold the SD over the refits, which is the error from learning."
            " Trust a difference only beyond both."
        )
    if any(scenario.is_learned for scenario in data.manifest.scenarios):
        caption += f" {LOWER_BOUND}"
    return caption


def cut_notice(shown: int, total: int, file: str) -> str:
    """The sentence for a table that leaves rows out. Empty if it shows them all."""
    if shown >= total:
        return ""
    return f"These are the first {shown:,} rows of {total:,}; {file} has them all."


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
