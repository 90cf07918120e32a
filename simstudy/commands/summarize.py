"""`summarize`: every metric, on a table of results that other software made."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import attrs
import numpy as np

from simstudy.commands.imported import open_table, refuse_study_folder, write_results
from simstudy.commands.results import Results, results_folder
from simstudy.commands.stored_fits import Layout, Replicates
from simstudy.data import AnyArray, Estimates, FloatArray
from simstudy.data.columns import ERROR, NOT_FACTORS, OK
from simstudy.data.schema import Label
from simstudy.errors import InputError, suggest
from simstudy.fit.inference import completed
from simstudy.interfaces import Estimand, Share
from simstudy.monitor import Monitor
from simstudy.plan.measures import default_entries
from simstudy.plugins.content import digest
from simstudy.plugins.options import Reader
from simstudy.results.display import label_text
from simstudy.results.folder import PARTS, claimed
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.segment import Segment
from simstudy.results.store import Store
from simstudy.spec.context import StudyContext
from simstudy.spec.study import Test
from simstudy.tables import Table

#: One column's name, or in a wide table one for each method.
Names = str | Sequence[str] | None
_FAILURE = "the estimate is empty or infinite, or its standard error is infinite"
_FAILED_TEST = "the p-value is empty"


def summarize(
    table: Any,
    *,
    estimate: Names = None,
    se: Names = None,
    truth: float | str | None = None,
    method: str | None = None,
    by: Sequence[str] = (),
    replicate: str | None = None,
    reference: str | None = None,
    lower: Names = None,
    upper: Names = None,
    df: Names = None,
    p_value: Names = None,
    level: float = 0.95,
    null: float = 0.0,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: Sequence[str | float] = (),
    out: str | os.PathLike[str] | None = None,
    quiet: bool = True,
) -> Results:
    """Every metric, with its Monte Carlo error, on results that were made elsewhere.

    A fit whose estimate is empty or infinite, or whose standard error is infinite, has failed.

    Args:
        table: A file or a data frame. A long one has a row for each fit, and a wide one has
            a row for each replicate.
        estimate: The column of estimates. In a wide table, a list with a column for each
            method, which is named after it. Tests may have `p_value` in its place.
        se, lower, upper, df, p_value: Optional columns, as many of each as of `estimate`.
        truth: A number or a column.
        method: The column that names the method, in a long table.
        by: The columns that tell scenarios apart.
        replicate: The column by which methods are paired. By default it is looked for.
        reference: The method with which the others are compared. By default, the first.
        level: The confidence level of intervals made from standard errors.
        null: The value that `rejection_rate` tests.
        sheet, decimal, encoding, na: How to read the table, as under a study's `data:`.
        out: A folder for the tables and the report.
        quiet: Whether to keep from printing how the table was read.
    """
    source = open_table(table, sheet, decimal, encoding, na)
    level = Reader().field("level", level, Share)
    given = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "df": df}
    fields = _fields_by_method({**given, "p_value": p_value}, method)
    layout = Layout(fields, truth, method, _listed(by), replicate)
    stored = layout.read(source)

    fits = {
        names.get("estimate") or names["p_value"]: _fits(
            source, names, stored.numbers, truth, level, null
        )
        for names in fields
    }
    failure = _FAILURE if estimate else _FAILED_TEST
    content = digest(source.digest, attrs.astuple(layout), level, null)
    scenarios = {
        levels: _segments(digest(content, levels), by_method, fits, failure)
        for levels, by_method in stored.scenarios.items()
    }

    labels = list(dict.fromkeys(label for segments in scenarios.values() for label in segments))
    reference = labels[0] if reference is None else reference
    if reference not in labels:
        raise InputError(f'there is no method "{reference}"{suggest(reference, labels)}')
    Monitor(quiet).say("; ".join([f"reference: {reference}", *stored.notes]))

    names = default_entries(StudyContext(), "metric")
    metrics = {name: name for name in names if name != "seconds"}
    manifest = Manifest(source.name, [], metrics, level, 1 - level, reference, null=null)
    return _store(manifest, layout.by, scenarios, out)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _fields_by_method(given: Mapping[str, Names], method: str | None) -> list[dict[str, str]]:
    """For each column of estimates, the columns of its standard errors and so on."""
    columns = {field: _listed(names) for field, names in given.items() if names}
    main = "estimate" if "estimate" in columns else "p_value"
    count = len(columns.get(main, ()))
    if count == 0 or (main == "p_value" and len(columns) > 1):
        raise InputError('"estimate" must name a column, unless "p_value" is all that there is')
    if count > 1 and method:
        raise InputError(f'several estimates are several methods; give "{method}" to --by instead')
    for field, names in columns.items():
        if len(names) != count:
            cause = f'"{field}" names {len(names)} columns, but "{main}" names {count}'
            raise InputError(f"{cause}; give one for each method, in the same order")
    return [dict(zip(columns, names)) for names in zip(*columns.values())]


def _fits(
    table: Table,
    names: Mapping[str, str],
    numbers: Mapping[str, FloatArray],
    truth: float | str | None,
    level: float,
    null: float,
) -> dict[str, AnyArray]:
    """One method's columns, of shape (rows,), with intervals, p-values, truths and statuses."""
    given: dict[str, Any] = {field: numbers[name] for field, name in names.items()}
    if "estimate" in given:
        estimates = Estimates(given.pop("estimate"), **given)
        has_failed = ~np.isfinite(estimates.value) | np.isinf(given.get("se", 0))
    else:
        estimates = Estimates(**given)
        has_failed = np.isnan(given["p_value"])
    with np.errstate(all="ignore"):
        columns = completed(estimates, Estimand(""), level, Test(null))
    # No fit gives a negative error or a reversed interval: the wrong column must be named.
    for row, cause in sorted(estimates.status.failures.items()):
        if not has_failed[row]:
            raise InputError(cause, place=table.place(row))
    if isinstance(truth, str) and truth in numbers:
        columns["truth"] = numbers[truth]
    elif truth is not None:
        columns["truth"] = np.full(len(has_failed), float(truth))
    return columns | {"status": np.where(has_failed, ERROR, OK).astype(np.int8)}


def _segments(
    key: str,
    by_method: Mapping[str, Replicates],
    fits: Mapping[str, Mapping[str, AnyArray]],
    failure: str,
) -> dict[str, Segment]:
    """One scenario's fits, by method. In a wide table, each column of estimates is a method."""
    segments = {}
    for (method, replicates), (estimate, columns) in product(by_method.items(), fits.items()):
        label = estimate if len(fits) > 1 else method
        numbers: dict[str, AnyArray] = {"replicate": replicates.numbers}
        numbers |= {name: values[replicates.rows] for name, values in columns.items()}
        failed = replicates.numbers[numbers["status"] != OK].tolist()
        texts = {"message": dict.fromkeys(failed, failure)} if failed else {}
        segments[label] = Segment(digest(key, label), "estimand", numbers, texts)
    return segments


def _store(
    manifest: Manifest,
    by: Sequence[str],
    scenarios: Mapping[tuple[Label, ...], Mapping[str, Segment]],
    out: str | os.PathLike[str] | None,
) -> Results:
    folder, scratch = results_folder(None, out)
    with claimed(folder):
        refuse_study_folder(folder)
        store = Store(folder / PARTS)
        for levels, segments in scenarios.items():
            manifest.scenarios.append(_scenario(dict(zip(by, levels)), segments))
            store.add([x for x in segments.values() if not store.entries(x.cell)])
        store.flush()
        return write_results(folder, manifest, store, scratch, report=out is not None)


def _scenario(levels: dict[str, Any], segments: Mapping[str, Segment]) -> ScenarioRecord:
    generator = label_text(levels.pop("generator", ""))
    n = levels.pop("n") if isinstance(levels.get("n"), int) else None
    factors = {f"by_{name}" if name in NOT_FACTORS else name: x for name, x in levels.items()}
    cells = {label: segment.cell for label, segment in segments.items()}
    count = max(int(segment.replicate[-1]) for segment in segments.values())
    return ScenarioRecord(generator, n, factors, "", cells, {label: [] for label in cells}, count)
