"""What the tables themselves tell, for a folder that lacks its index, manifest or ranking."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np

from simstudy.interfaces import Finding
from simstudy.results.cells import successful
from simstudy.results.comparisons import replicate_losses
from simstudy.results.failures import FailureCounter
from simstudy.results.folder import ESTIMATES
from simstudy.results.index import DerivedIndex
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.ranking import Errors, ranking
from simstudy.results.stored_tables import StoredTables
from simstudy.results.table import DerivedTables, summary_header

if TYPE_CHECKING:
    import pyarrow as pa


def stored_or_recovered(name: str, manifest: Manifest, tables: StoredTables) -> pa.Table:
    """One of the tables. Formats 1 and 2 have no ranking, so it is made from their estimates."""
    if name != "ranking" or tables.has(name) or not tables.has_estimates:
        return tables.arrow(name)
    scenarios = {tuple(scenario.keys.values()): scenario for scenario in manifest.scenarios}
    table = DerivedTables.empty(manifest.key_names).ranking
    for keys, names in itertools.groupby(tables.estimates.names, lambda name: name[0]):
        segments = {name[1:]: x for name in names if (x := tables.estimates.segment(name))}
        replicates = max(int(segment.replicate.max()) for segment in segments.values())
        errors: dict[str, dict[str, Errors]] = defaultdict(dict)
        for (estimator, estimand), segment in segments.items():
            rows = successful(segment, manifest.alpha)
            errors[estimand][estimator] = Errors.of(rows, replicate_losses(rows, replicates).error)
        simulators = len(scenarios[keys].laws) if keys in scenarios else 1
        for estimand, by_estimator in errors.items():
            ranks = [(estimand, *rank) for rank in ranking(by_estimator, simulators)]
            table.add(dict(zip(manifest.key_names, keys)), ranks)
    return _with_plain_texts(table.to_arrow())


def _with_plain_texts(table: pa.Table) -> pa.Table:
    """As a table is when it is read from its file, with no dictionaries."""
    import pyarrow as pa

    types = [x.value_type if pa.types.is_dictionary(x) else x for x in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, types)))


def recovered_index(manifest: Manifest, tables: StoredTables) -> DerivedIndex:
    """The number of fits and their failures, counted again from the estimates."""
    partial = "partial" in tables.arrow("summary").column_names
    if not tables.has_estimates:
        return DerivedIndex(fits_total=manifest.fits_total, partial=partial)
    estimates = tables.estimates
    failures = FailureCounter()
    fits_done = 0
    for (scenario, estimator), names in itertools.groupby(estimates.names, lambda name: name[:2]):
        segments = list(filter(None, map(estimates.segment, names)))
        failures.add_cell(dict(zip(estimates.key_names, scenario)), estimator, segments)
        fits_done += len(np.unique(np.concatenate([segment.replicate for segment in segments])))
    return DerivedIndex(
        fits_done=fits_done,
        fits_total=max(manifest.fits_total, fits_done),
        partial=partial,
        failures=failures.commonest(),
    )


def recovered_manifest(folder: Path) -> Manifest:
    """The scenarios, metrics and criteria that the tables name, which is enough to print them."""
    key_names = _key_names(folder)
    tables = StoredTables(folder, key_names)
    manifest = Manifest(folder.name, [], {})
    scenarios: dict[tuple[object, ...], ScenarioRecord] = {}
    for row in tables.arrow("summary").to_pylist():
        keys = tuple(row[name] for name in key_names)
        if keys not in scenarios:
            factors = {name: row[name] for name in key_names[2:]}
            scenarios[keys] = ScenarioRecord(row["generator"], row["n"], factors, "", {}, {}, 0)
        scenarios[keys].cells[row["estimator"]] = ""
        manifest.metrics[row["metric"]] = None
    manifest.scenarios = list(scenarios.values())

    finding_names = [field.name for field in attrs.fields(Finding)]
    for row in tables.arrow("criteria").to_pylist():
        finding = {name: math.nan if row[name] is None else row[name] for name in finding_names}
        labels = {name: row[name] for name in ("generator", "criterion", "setting", "size")}
        failure = row.get("failure") or ""
        findings = [] if failure else [finding]
        manifest.criteria.append({**labels, "findings": findings, "panels": [], "failure": failure})
    return manifest


def _key_names(folder: Path) -> list[str]:
    """The columns that name a scenario, which come first in every table."""
    if header := summary_header(folder):
        return header[: header.index("estimator")]
    if (folder / ESTIMATES).exists():
        return StoredTables(folder, []).estimates.key_names
    return ["generator", "n"]
