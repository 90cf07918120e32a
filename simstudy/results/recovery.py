"""What the tables themselves tell, for a copy of a folder that lacks its index or its manifest."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

import attrs
import numpy as np

from simstudy.interfaces import Finding
from simstudy.results.failures import FailureCounter
from simstudy.results.folder import ESTIMATES
from simstudy.results.index import DerivedIndex
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.stored_tables import StoredTables
from simstudy.results.table import summary_header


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
