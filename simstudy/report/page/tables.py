"""The page's tables of results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from simstudy.report import text_tables
from simstudy.report.data import Case, ReportData
from simstudy.report.metric_kinds import ideal_value
from simstudy.report.page.definitions import criterion_definition, metric_definitions
from simstudy.report.page.layout import Column, PageTable
from simstudy.results.display import Row, label_text, rounded, with_errors
from simstudy.results.ranking import MARGIN

#: Past so many rows a table is cut, and says so. A longer page is slow to open and to mail.
MOST_ROWS = 5000
#: The same for the pairs of estimators, which are many, and are seldom read.
_MOST_PAIRS = 1000
#: Enough replicates to see whether they come with truths.
_REPLICATES_TO_SEE_TRUTHS = 20

_STANDING = (
    f"By RMSE, within one scenario. `best` is shown to be the lowest, or within {MARGIN - 1:.0%} "
    "of it. `worse` is shown to be higher than that. Otherwise it is `unclear`."
)
_FAILED = "How many fits failed. The measures leave them out."

#: The values of the columns that name a row.
_Key = tuple[Any, ...]


class CriterionTable(NamedTuple):
    """A criterion's label, what it asks, and its findings."""

    label: str
    definition: str
    table: PageTable


def performance(data: ReportData) -> PageTable:
    """A row for each estimator in each case, with its standing and every measure."""
    standings = {}
    if len(data.estimators) > 1:
        standings = {
            (*case.scenario.keys.values(), case.estimand, estimator): rank.standing
            for case in data.cases
            for estimator, rank in case.ranks.items()
        }
    table = _summary_table(data, "summary", "Performance", standings)
    return attrs.evolve(table, always_filters=True)


def common_performance(data: ReportData) -> PageTable:
    """The same measures over the replicates on which every estimator succeeded."""
    return _summary_table(data, "summary_common", "Performance on common replicates", {})


def _summary_table(
    data: ReportData, name: str, title: str, standings: Mapping[_Key, str]
) -> PageTable:
    key_names = [*data.key_names, "estimand", "estimator"]
    labels = [*_case_labels(data), "estimator"]
    rows, total = text_tables.summary_lines(data, name, MOST_ROWS)
    lines: dict[_Key, dict[str, str]] = defaultdict(dict)
    failed = {}
    for row in rows:
        key = tuple(row[column] for column in key_names)
        failed[key] = row["failed"]
        lines[key][row["metric"]] = with_errors(row["value"], row["mcse"], row.get("refit_sd"))

    every_metric = dict.fromkeys([*data.headline_metrics, *data.metrics, *data.index.diagnostics])
    metrics = [x for x in every_metric if any(line.get(x) for line in lines.values())]
    columns = [Column(label, "label") for label in labels]
    body = [_label_cells(dict(zip(key_names, key)), labels) for key in lines]
    definitions = metric_definitions(data, metrics)
    if standings:
        columns.append(Column("standing", "category"))
        _append(body, (standings.get(key, "") for key in lines))
        definitions = {"standing": _STANDING, **definitions}
    if any(failed.values()):
        columns.append(Column("failed", "number"))
        _append(body, (str(failed[key]) for key in lines))
        definitions["failed"] = _FAILED
    for metric in metrics:
        is_charted = metric in data.headline_metrics
        columns.append(Column(metric, "number", is_charted, ideal_value(data, metric)))
        _append(body, (line.get(metric, "") for line in lines.values()))

    selection = text_tables.cut_notice(len(body), total, f"{name}.csv")
    caption = text_tables.errors_caption(data)
    return PageTable(name, title, columns, body, caption, selection, definitions)


def type_one_error(data: ReportData) -> PageTable:
    """Each estimator's rejection rate in the cases where the null is true."""
    table = _rejection_rates(data, "size", "Type I error", data.null_cases)
    caption = f"The share of tests that reject a true null. Ideally {data.manifest.alpha:g}."
    return attrs.evolve(table, caption=f"{caption} {table.caption}")


def power(data: ReportData) -> PageTable:
    """Each estimator's rejection rate in the cases where the null is false."""
    table = _rejection_rates(data, "power", "Power", data.alternative_cases)
    caption = (
        "The share of tests that reject a false null. "
        "Higher is better, so long as the type I error holds."
    )
    return attrs.evolve(table, caption=f"{caption} {table.caption}")


def _rejection_rates(data: ReportData, name: str, title: str, cases: Sequence[Case]) -> PageTable:
    metric = data.built_in("rejection_rate")
    rates = [case.known(metric) for case in cases[:MOST_ROWS]]
    estimators = [x for x in data.estimators if any(x in by_estimator for by_estimator in rates)]
    labels = _case_labels(data) or ["estimand"]
    body = []
    for case, by_estimator in zip(cases, rates):
        texts = {
            estimator: with_errors(rate.value, rate.mcse, rate.refit_sd or None)
            for estimator, rate in by_estimator.items()
        }
        body.append([*_case_cells(case, labels), *(texts.get(x, "") for x in estimators)])
    selection = text_tables.cut_notice(len(body), len(cases), "summary.csv")
    caption = text_tables.errors_caption(data)
    return PageTable(name, title, _columns(labels, estimators), body, caption, selection)


def comparisons(data: ReportData) -> PageTable:
    """A row for each pair of estimators in each case, and a column for each difference."""
    table = data.arrow("comparisons")
    if not table.num_rows:
        return PageTable("comparisons", "", [], [])
    rows_by_metric = {x["values"]: x["counts"] for x in table["metric"].value_counts().to_pylist()}
    labels = [*_case_labels(data), "estimator", "versus"]
    lines: dict[_Key, dict[str, str]] = defaultdict(dict)
    for row in data.rows("comparisons", (_MOST_PAIRS + 1) * len(rows_by_metric)):
        difference = with_errors(row["value"], row["mcse"], row.get("refit_sd"))
        lines[tuple(_label_cells(row, labels))][row["metric"]] = difference
    body = [
        [*key, *(line.get(metric, "") for metric in rows_by_metric)]
        for key, line in list(lines.items())[:_MOST_PAIRS]
    ]
    caption = (
        "The bias, mean squared error or coverage of `estimator`, less that of `versus`, over the "
        f"replicates that both have. {text_tables.errors_caption(data)}"
    )
    selection = text_tables.cut_notice(len(body), max(rows_by_metric.values()), "comparisons.csv")
    columns = _columns(labels, rows_by_metric)
    return PageTable("comparisons", "Paired differences", columns, body, caption, selection)


def convergence(data: ReportData) -> PageTable:
    """How fast each estimator's RMSE falls with n."""
    labels = [*(name for name in _case_labels(data) if name != "n"), "estimator"]
    body = [
        [*_label_cells(row, labels), rounded(row["rate"], row["mcse"])]
        for row in data.rows("convergence", MOST_ROWS)
    ]
    caption = (
        "The slope of log RMSE on log n, with its Monte Carlo error. It is usually -0.5, "
        "and tends to 0 where a bias does not shrink."
    )
    selection = _cut_notice(data, "convergence", len(body))
    columns = _columns(labels, ["rate"])
    return PageTable("convergence", "Rates of convergence", columns, body, caption, selection)


def adjustments(data: ReportData) -> PageTable:
    """What `adjust` asked for, and what it achieved."""
    labels = [*(name for name in _case_labels(data) if name != "estimand"), "property"]
    body = [
        [*_label_cells(row, labels), _number_text(row["asked"]), _number_text(row["achieved"])]
        for row in data.rows("adjustments", MOST_ROWS)
    ]
    selection = _cut_notice(data, "adjustments", len(body))
    columns = [*_columns(labels, []), Column("asked", "text"), Column("achieved", "number")]
    return PageTable("adjustments", "Asked and achieved", columns, body, selection=selection)


def truths(data: ReportData) -> PageTable:
    """A row for each estimand under each law."""
    labels = [*(x for x in _case_labels(data) if x not in ("n", "estimand")), "estimand"]
    laws = {(*_case_cells(case, labels), case.scenario.law) for case in data.cases}
    if len(laws) > len({law[:-1] for law in laws}):  # The law depends on n.
        labels.insert(-1, "n")
    cases = {tuple(_case_cells(case, labels)): case for case in data.cases}
    shown = list(cases.items())[:MOST_ROWS]
    body = [[*cells, truth] for cells, case in shown if (truth := _truth_text(data, case))]
    caption = "The true value that each estimate is judged against."
    if any("(" in row[-1] for row in body):
        caption += " Brackets hold the standard error of one that is computed."
    if data.manifest.has_refits:
        caption += " Each refit has its own truth, and this is their mean."
    selection = text_tables.cut_notice(len(shown), len(cases), "summary.csv")
    return PageTable("truths", "Truths", _columns(labels, ["truth"]), body, caption, selection)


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


def criteria(data: ReportData) -> list[CriterionTable]:
    """A table for each criterion, without the columns that it leaves empty."""
    header, body, label_count = text_tables.criteria_table(data).table
    names = [*header[:-1], "verdict"]
    labels = ["generator", "size", "statistic", "column"]
    every_column = [*_columns(labels, names[label_count:-1]), Column("verdict", "category")]
    by_criterion = defaultdict(list)
    for cells in body:
        row = dict(zip(names, cells))
        by_criterion[row.pop("criterion")].append(row)

    tables = []
    for number, (label, rows) in enumerate(by_criterion.items(), start=1):
        columns = [x for x in every_column if any(row[x.name] for row in rows)]
        shown = [[row[column.name] for column in columns] for row in rows[:MOST_ROWS]]
        selection = text_tables.cut_notice(len(shown), len(rows), "criteria.csv")
        table = PageTable(f"criterion-{number}", label, columns, shown, selection=selection)
        tables.append(CriterionTable(label, criterion_definition(data, label), table))
    return tables


def _case_labels(data: ReportData) -> list[str]:
    """The factors and the estimand where they vary, and n where it is known."""
    scenarios = [scenario.keys for scenario in data.manifest.scenarios]
    labels = []
    for name in sorted(data.key_names, key=lambda name: name == "n"):  # n varies fastest.
        levels = {keys[name] for keys in scenarios}
        is_known_size = name == "n" and levels != {None}
        if name not in data.manifest.bundled and (len(levels) > 1 or is_known_size):
            labels.append(name)
    if len({case.estimand for case in data.cases}) > 1:
        labels.append("estimand")
    return labels


def _columns(labels: Iterable[str], numbers: Iterable[str]) -> list[Column]:
    return [*(Column(x, "label") for x in labels), *(Column(x, "number") for x in numbers)]


def _label_cells(row: Row, labels: Iterable[str]) -> list[str]:
    return ["" if row[name] is None else label_text(row[name]) for name in labels]


def _case_cells(case: Case, labels: Iterable[str]) -> list[str]:
    return _label_cells({**case.scenario.keys, "estimand": case.estimand}, labels)


def _append(body: list[list[str]], column: Iterable[str]) -> None:
    for row, cell in zip(body, column):
        row.append(cell)


def _number_text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _cut_notice(data: ReportData, table: str, shown: int) -> str:
    return text_tables.cut_notice(shown, data.arrow(table).num_rows, f"{table}.csv")
