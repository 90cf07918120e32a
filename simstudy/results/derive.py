"""From the store to the tables of a results folder, one cell at a time."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from simstudy.data import Array
from simstudy.data.columns import FIT, OK, STATUSES, SUMMARY, TEXTS
from simstudy.interfaces import Metric, Rows
from simstudy.plugins.content import digest, environment
from simstudy.results import comparisons
from simstudy.results.cells import cell_segments, successful
from simstudy.results.folder import DERIVED
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.segment import Segment
from simstudy.results.stamp import discard_report
from simstudy.results.store import MISSING, Store
from simstudy.results.summary import ScoreMean, measure_all
from simstudy.results.table import KeyedTable
from simstudy.tables.atomic import replacing, write_whole

_STATE = DERIVED / "state.json"
_NUMBER = re.compile(r"-?\d[\d.]*(e[-+]?\d+)?")
_COLUMNS = {
    "summary": SUMMARY,
    "summary_common": SUMMARY,
    "comparisons": ("estimand", "estimator", "versus", "metric", "value", "mcse", "used"),
    "convergence": ("estimator", "estimand", "rate", "mcse", "sizes"),
    "adjustments": ("property", "asked", "achieved"),
}
_CRITERIA = (
    "criterion",
    "column",
    "statistic",
    "value",
    "p_value",
    "p_adjusted",
    "genuine",
    "size",
)


@attrs.define
class State:
    """What the tables were made from, how much they cover, and what went wrong in the fits."""

    rows: str = ""
    metrics: str = ""
    done: int = 0
    total: int = 0
    partial: bool = False
    troubles: list[dict[str, Any]] = attrs.field(factory=list)
    notes: list[str] = attrs.field(factory=list)
    files: dict[str, list[int]] = attrs.field(factory=dict)

    @classmethod
    def load(cls, folder: Path) -> State:
        try:
            return cls(**json.loads((folder / _STATE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()

    def is_intact(self, folder: Path) -> bool:
        return all(_stamp(folder / name) == stamp for name, stamp in self.files.items())


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else []


def rows_key(manifest: Manifest, store: Store) -> str:
    return digest(manifest.text(), [path.name for path in store.parts])


def derive(
    folder: Path, manifest: Manifest, store: Store, metrics: Mapping[str, Metric], key: str
) -> State:
    """Write the tables, unless they already show these rows under the metrics named by `key`."""
    rows, key = rows_key(manifest, store), digest(key, environment())
    before = State.load(folder)
    if (before.rows, before.metrics) == (rows, key) and before.is_intact(folder):
        return before
    discard_report(folder)
    summariser = _Summariser(manifest, store, metrics)
    with np.errstate(all="ignore"):
        summariser.run(folder / "estimates.parquet")
    tables, state = summariser.tables, summariser.state(rows, key)
    if absent := [label for label in manifest.metrics if label not in metrics]:
        if before.rows == rows and (folder / DERIVED / "summary.parquet").exists():
            tables["summary"].carry_over(folder / DERIVED / "summary.parquet", absent)
        else:
            state.notes.append(f"left out until the study is run again: {', '.join(absent)}")
    if not any(trouble["status"] != "warning" for trouble in state.troubles):
        tables["summary_common"] = KeyedTable(SUMMARY)
    for name, table in tables.items():
        table.partial = state.partial and name.startswith(("summary", "co"))
        table.write(folder, name, even_if_empty=name == "summary" and bool(manifest.scenarios))
    names = ["estimates.parquet", *(f"{name}.csv" for name in tables)]
    names += [str(DERIVED / f"{name}.parquet") for name in tables]
    state.files = {name: _stamp(folder / name) for name in names}
    write_whole(folder / _STATE, json.dumps(attrs.asdict(state)))
    return state


class _Summariser:
    def __init__(self, manifest: Manifest, store: Store, metrics: Mapping[str, Metric]) -> None:
        self.manifest, self.store = manifest, store
        self.metrics = {**metrics, **{name: ScoreMean(name) for name in manifest.scores}}
        self.keys = manifest.scenarios[0].keys if manifest.scenarios else {"generator": "", "n": 0}
        self.tables = {name: KeyedTable(columns, self.keys) for name, columns in _COLUMNS.items()}
        self.tables["criteria"] = KeyedTable((*_CRITERIA, "setting"), {"generator": ""})
        self.problems: dict[str, str] = {}
        self.troubles: Counter[tuple[str, str, str]] = Counter()
        self.examples: dict[tuple[str, str, str], dict[str, Any]] = {}
        self.curves: dict[tuple[Any, ...], list[tuple[int, float, float]]] = {}
        self.done = self.total = 0

    def run(self, path: Path) -> None:
        from simstudy.results.estimates_file import EstimatesFile

        manifest = self.manifest
        cells = dict.fromkeys(cell for each in manifest.scenarios for cell in each.cells.values())
        names = (name for cell in cells for e in self.store.entries(cell) for name in e.columns)
        diagnostics = [name for name in dict.fromkeys(names) if name not in (*FIT, *TEXTS)]
        known = {*FIT, "error", *diagnostics, *manifest.scores}
        if not manifest.study.get("metrics"):  # By default, only the metrics that apply.
            self.metrics = {k: x for k, x in self.metrics.items() if known.issuperset(x.needs)}
        with replacing(path) as draft:
            file = EstimatesFile(draft, self.keys, diagnostics)
            try:
                for scenario in manifest.scenarios:
                    self._scenario(scenario, file)
            finally:
                file.close()
        for (*keys, estimator, estimand), points in self.curves.items():
            if len({n for n, _, _ in points}) > 1:
                row = (estimator, estimand, *comparisons.convergence_rate(points), len(points))
                self.tables["convergence"].add(dict(keys), [row])
        for verdict in manifest.criteria:
            facts = [finding | verdict for finding in verdict["findings"]]
            rows = [tuple(each[name] for name in (*_CRITERIA, "setting")) for each in facts]
            self.tables["criteria"].add({"generator": verdict["generator"]}, rows)

    def _scenario(self, scenario: ScenarioRecord, file: Any) -> None:
        manifest, keys, count = self.manifest, scenario.keys, scenario.replicates
        outcomes = [self.store.outcomes(cell, count) for cell in scenario.cells.values()]
        self.total += count * len(outcomes)
        self.done += sum(int(np.count_nonzero(each != MISSING)) for each in outcomes)
        common = np.logical_and.reduce([each == OK for each in outcomes])
        references: dict[str, Rows] = {}
        if manifest.reference in scenario.cells and any(m.paired for m in self.metrics.values()):
            segments = cell_segments(self.store, manifest, scenario, manifest.reference)
            references = {name: successful(each, manifest.alpha) for name, each in segments.items()}
        losses: dict[str, dict[str, Array]] = {}
        for estimator in scenario.cells:
            counted: set[tuple[Any, int]] = set()
            for estimand, segment in cell_segments(
                self.store, manifest, scenario, estimator
            ).items():
                file.add(keys, estimator, segment)
                self._note_troubles(keys, estimator, segment, counted)
                rows = successful(segment, manifest.alpha)
                self._measure(keys, (estimator, estimand), rows, references.get(estimand), common)
                if (loss := comparisons.losses(rows, count)) is not None:
                    losses.setdefault(estimand, {})[estimator] = loss
                    if scenario.n and (point := comparisons.log_rmse(loss[0])):
                        curve = (*(x for x in keys.items() if x[0] != "n"), estimator, estimand)
                        self.curves.setdefault(curve, []).append((scenario.n, *point))
        for estimand, by_estimator in losses.items():
            if len(by_estimator) > 1:
                pairs = comparisons.paired_differences(by_estimator)
                self.tables["comparisons"].add(keys, [(estimand, *pair) for pair in pairs])
        achieved = manifest.achieved.get(scenario.law, {}).items()
        self.tables["adjustments"].add(
            keys, [(name, "" if x is None else str(x), got) for name, (x, got) in achieved]
        )

    def _measure(
        self, keys: Any, labels: tuple[str, str], rows: Rows, reference: Rows | None, common: Array
    ) -> None:
        found = [labels + row for row in measure_all(self.metrics, rows, reference, self.problems)]
        self.tables["summary"].add(keys, found)
        if not common.all():
            shared = rows.take(common[rows.replicate - 1])
            measured = measure_all(self.metrics, shared, reference, self.problems)
            own = {row[2]: row for row in found if not self.metrics[row[2]].needs}
            found = [own.get(row[0], labels + row) for row in measured]
        self.tables["summary_common"].add(keys, found)

    def _note_troubles(
        self, keys: Mapping[str, Any], estimator: str, segment: Segment, counted: set[Any]
    ) -> None:
        """Group messages that differ only in their numbers. A fit counts once."""
        for column in ("message", "warning"):
            for replicate, text in sorted(segment.texts.get(column, {}).items()):
                status = segment.status[np.searchsorted(segment.replicate, replicate)]
                kind = STATUSES[status] if column == "message" else "warning"
                group = estimator, kind, _NUMBER.sub("", text)
                self.troubles[group] += (group, replicate) not in counted
                counted.add((group, replicate))
                if group not in self.examples:
                    trace = segment.texts.get("traceback", {}).get(replicate, "")
                    self.examples[group] = {
                        "estimator": estimator,
                        "status": kind,
                        "message": text,
                        "traceback": trace if column == "message" else "",
                        "first": {**keys, "replicate": replicate},
                    }

    def state(self, rows: str, metrics: str) -> State:
        unsettled = any(not scenario.settled for scenario in self.manifest.scenarios)
        troubles = [self.examples[k] | {"count": n} for k, n in self.troubles.most_common(200)]
        partial = bool(self.manifest.study) and (self.done < self.total or unsettled)
        notes = list(self.problems.values())
        return State(rows, metrics, self.done, self.total, partial, troubles, notes)
