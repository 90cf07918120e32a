"""Work made elsewhere: `summarize` for results, and `assess` for synthetic tables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.commands.results import Results, results_folder
from simstudy.commands.running import installed_metrics
from simstudy.data import Array, Estimates
from simstudy.data.columns import ERROR, OK, RESERVED
from simstudy.data.schema import as_number
from simstudy.errors import InputError, suggest
from simstudy.fit.criteria import judge
from simstudy.fit.inference import completed
from simstudy.interfaces import Estimand, Share
from simstudy.monitor import Monitor
from simstudy.plan.builder import Builder
from simstudy.plan.measures import default_entries
from simstudy.plugins.content import digest
from simstudy.plugins.options import Reader
from simstudy.results.derive import derive
from simstudy.results.display import label_text
from simstudy.results.folder import PARTS, claimed
from simstudy.results.manifest import FILE, Manifest, ScenarioRecord
from simstudy.results.segment import Segment
from simstudy.results.store import Store
from simstudy.spec.context import StudyContext
from simstudy.spec.study import Test
from simstudy.streams import Streams
from simstudy.tables import Table
from simstudy.tables.roles import Roles

_REPLICATE = re.compile(
    r"rep(licat(e|ion)|etition)?|data_?set|iter(ation)?|i?sim|run|seed|id", re.I
)


def open_table(given: Any, sheet: str | None = None, decimal: str | None = None) -> Table:
    if decimal not in (None, ".", ","):
        raise InputError('the decimal mark must be "." or ","')
    return (
        Table.of_frame(given)
        if hasattr(given, "dtypes")
        else Table.read(Path(given), sheet, decimal)
    )


def summarize(
    table: Any,
    *,
    estimate: str,
    se: str | None = None,
    truth: float | str | None = None,
    method: str | None = None,
    by: Sequence[str] = (),
    replicate: str | None = None,
    reference: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    df: str | None = None,
    p_value: str | None = None,
    level: float = 0.95,
    null: float = 0.0,
    sheet: str | None = None,
    decimal: str | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = True,
) -> Results:
    """Every metric on a file or frame of results. `out` is a folder for the full report.

    `truth` is a number or a column. `reference` defaults to the first method. Methods are
    paired by `replicate`, which is looked for if it is not given.
    """
    source, by = open_table(table, sheet, decimal), [by] if isinstance(by, str) else list(by)
    level = Reader().field("level", level, Share)
    fields = {
        "value": estimate,
        "se": se,
        "lower": lower,
        "upper": upper,
        "df": df,
        "p_value": p_value,
    }
    columns = _columns(source, {k: v for k, v in fields.items() if v}, truth, level, null)
    methods = _labels(source, method) if method else ["estimate"] * len(columns["estimate"])
    labels = [label_text(label) for label in dict.fromkeys(methods)]
    if reference is not None and reference not in labels:
        raise InputError(f'there is no method "{reference}"{suggest(reference, labels)}')
    groups: dict[tuple[Any, ...], dict[str, list[int]]] = {}
    for row, (label, *levels) in enumerate(zip(methods, *(_labels(source, name) for name in by))):
        groups.setdefault(tuple(levels), {}).setdefault(label_text(label), []).append(row)
    replicate = replicate or _replicate_column(source, groups, [*fields.values(), method, *by])
    paired = f'by "{replicate}"' if replicate else "in the order of their rows"
    Monitor(quiet).say(f"reference: {reference or labels[0]}; methods are paired {paired}")
    ids = source.column(replicate, True)[1] if replicate else None
    metrics = {name: name for name in default_entries(StudyContext(), "metric")}
    del metrics["seconds"]
    manifest = Manifest(
        source.name, [], metrics, level, 1 - level, reference or labels[0], null=null
    )
    folder, scratch = results_folder(None, out)
    with claimed(folder):
        store = Store(folder / PARTS)
        content = source.digest, fields, truth, method, by, replicate, level, null
        for key, rows in groups.items():
            segments = list(_segments(digest(content, key), rows, columns, ids, source))
            manifest.scenarios.append(_scenario(dict(zip(by, key)), dict(zip(rows, segments))))
            store.add([segment for segment in segments if not store.entries(segment.cell)])
        store.flush()
        return _written(folder, manifest, store, scratch)


def _written(
    folder: Path, manifest: Manifest, store: Store, scratch: Any, report: bool | None = None
) -> Results:
    if (folder / FILE).exists() and Manifest.load(folder).study:
        raise InputError(f"{folder} holds a study's results; choose another folder")
    manifest.save(folder)
    derive(folder, manifest, store, *installed_metrics(manifest.metrics))
    results = Results(folder, manifest, scratch)
    if scratch is None if report is None else report:
        results.write_report()
    return results


def _columns(
    source: Table, fields: dict[str, str], truth: float | str | None, level: float, null: float
) -> dict[str, Array]:
    numbers: dict[str, Any] = {field: source.numbers(name) for field, name in fields.items()}
    found, absent = Estimates(**numbers), ~np.isfinite(numbers["value"])
    with np.errstate(all="ignore"):
        columns = completed(found, Estimand(""), level, Test(null))
    for row, cause in sorted(found.status.failures.items()):
        if not absent[row]:
            raise InputError(cause, place=source.place(row))
    if truth is not None:
        value = None if truth in source.names else as_number(truth)
        columns["truth"] = (
            source.numbers(str(truth)) if value is None else np.full(len(absent), value)
        )
    return columns | {"status": np.where(absent, ERROR, OK).astype(np.int8)}


def _labels(source: Table, name: str) -> list[Any]:
    column, codes = source.column(name, categorical=True)
    if column.incomplete:
        raise InputError(f'"{name}" is empty', place=source.place(int(np.isnan(codes).argmax())))
    return list(column.decode(codes).tolist())


def _replicate_column(source: Table, groups: Any, taken: Sequence[Any]) -> str | None:
    """A column of whole numbers that no method repeats, and that the methods share."""
    spare = sorted(
        set(source.names) - {source.own_name(x) for x in taken if x},
        key=lambda x: (not _REPLICATE.fullmatch(x), x),
    )
    for name in spare:
        column, codes = source.column(name, categorical=True)
        if column.incomplete or any(isinstance(label, float) for label in column.labels):
            continue
        cells = [[set(codes[rows]) for rows in by.values()] for by in groups.values()]
        distinct = sum(len(ids) for cell in cells for ids in cell)
        if distinct == len(codes) > sum(len(set.union(*cell)) for cell in cells):
            return name
    return None


def _segments(
    key: str, by_method: dict[str, list[int]], columns: dict[str, Array], ids: Array, source: Table
) -> Iterator[Segment]:
    known = None if ids is None else np.unique(ids[np.concatenate(list(by_method.values()))])
    for label, rows in by_method.items():
        numbers = np.arange(len(rows)) if known is None else np.searchsorted(known, ids[rows])
        order = np.argsort(numbers, kind="stable")
        index, numbers = np.array(rows)[order], numbers[order] + 1
        if len(again := index[1:][np.diff(numbers) == 0]):
            cause = f'"{label}" has this replicate twice; is a --by column missing?'
            raise InputError(cause, place=source.place(int(again[0])))
        values = {"replicate": numbers} | {name: x[index] for name, x in columns.items()}
        failed = dict.fromkeys(numbers[values["status"] != OK].tolist(), "there is no estimate")
        yield Segment(digest(key, label), "estimand", values, {"message": failed} if failed else {})


def _scenario(keys: dict[str, Any], segments: dict[str, Segment]) -> ScenarioRecord:
    generator = label_text(keys.pop("generator", ""))
    n = keys.pop("n") if isinstance(keys.get("n"), int) else None
    factors = {f"by_{name}" if name in RESERVED else name: level for name, level in keys.items()}
    cells = {label: segment.cell for label, segment in segments.items()}
    count = max(int(segment.replicate[-1]) for segment in segments.values())
    return ScenarioRecord(generator, n, factors, "", cells, {label: [] for label in cells}, count)


def assess(
    train: Any,
    test: Any,
    synthetic: Any,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    covariates: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    treated: str | None = None,
    event: str | None = None,
    criteria: Sequence[str] = (),
    sizes: Sequence[int] = (),
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    report: bool | None = None,
    quiet: bool = True,
) -> Results:
    """The criteria on any three files or frames. The generator must never have seen `test`."""
    monitor, builder = Monitor(quiet), Builder(StudyContext())
    names = criteria or default_entries(builder.context, "criterion")
    judges = {name: builder.plugin("criterion", name, {}) for name in names}
    roles = Roles(
        treatment=treatment,
        outcome=outcome,
        covariates=None if covariates is None else tuple(covariates),
        categorical=tuple(categorical),
        treated=treated,
        event=event,
    )
    (seen, unseen, made), notes = roles.load([open_table(x) for x in (train, test, synthetic)])
    monitor.say("; ".join([f"columns: {', '.join(seen.columns)}", *notes]))
    if not all(1 <= size <= made.n for size in sizes):
        raise InputError(f"a size must be between 1 and the {made.n} synthetic rows")
    manifest = Manifest("Synthetic rows against genuine ones", [], {})
    folder, scratch = results_folder(None, out)
    wanted = [(name, size) for name in judges for size in sizes or [made.n]]
    with claimed(folder):
        with monitor.bar("judging") as show:
            for index, (name, size) in enumerate(wanted):
                streams = Streams().child(seed, name, size)
                verdict = judge(judges[name], seen, unseen, made, size, streams)
                labels = {"generator": "synthetic", "criterion": name, "setting": ""}
                manifest.criteria.append(labels | verdict)
                show((index + 1) / len(wanted))
        return _written(folder, manifest, Store(folder / PARTS), scratch, report)
