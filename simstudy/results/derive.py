"""Keeping the tables of a results folder up to date with its store."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simstudy.interfaces import Metric
from simstudy.plugins.content import digest, environment
from simstudy.results.failures import FailureGroup
from simstudy.results.folder import ESTIMATES
from simstudy.results.index import DerivedIndex, discard_report
from simstudy.results.manifest import FILE, Manifest
from simstudy.results.migrations import version_1_rows_key
from simstudy.results.store import Store
from simstudy.results.summariser import Summariser
from simstudy.results.table import DerivedTables


def rows_key(manifest: Manifest, store: Store) -> str:
    """A key that changes whenever the rows of the results do."""
    return digest(manifest.text(), [path.name for path in store.parts])


def tables_are_current(folder: Path, manifest: Manifest, store: Store) -> bool:
    """Whether the folder's tables show the stored rows, whichever release wrote them."""
    index = DerivedIndex.load(folder)
    return _shows_stored_rows(index, folder, manifest, store) and index.tables_are_intact(folder)


def derive(
    folder: Path, manifest: Manifest, store: Store, metrics: Mapping[str, Metric], key: str
) -> None:
    """Write the tables, unless they already show these rows under these metrics.

    `metrics` are those of the manifest's that can be computed now, and `key` identifies them.
    """
    current_rows, current_metrics = rows_key(manifest, store), digest(key, environment())
    previous = DerivedIndex.load(folder)
    is_unchanged = previous.rows_key == current_rows and previous.metrics_key == current_metrics
    if is_unchanged and previous.tables_are_intact(folder):
        return
    discard_report(folder)

    summariser = Summariser(manifest, store, metrics)
    with np.errstate(all="ignore"):
        tables = summariser.run(folder / ESTIMATES)
    failures = summariser.failures.commonest()
    warnings = list(summariser.metric_warnings.values())
    warnings += summariser.empty_metrics.warnings(raised=summariser.metric_warnings)

    # A study's own metrics are computed only by running it, but their earlier rows may still hold.
    unavailable = [label for label in manifest.metrics if label not in metrics]
    if unavailable:
        has_summary = tables.summary.parquet_file(folder).exists()
        if has_summary and _shows_stored_rows(previous, folder, manifest, store):
            tables.summary.carry_over(folder, unavailable)
            tables.summary_common.carry_over(folder, unavailable)
        else:
            warnings.append(f"left out until the study is run again: {', '.join(unavailable)}")

    partial = _is_partial(manifest, summariser.fits_done, summariser.fits_total)
    _write_tables(folder, manifest, tables, failures, partial)
    index = DerivedIndex(
        rows_key=current_rows,
        metrics_key=current_metrics,
        fits_done=summariser.fits_done,
        fits_total=summariser.fits_total,
        partial=partial,
        failures=failures,
        warnings=warnings,
    )
    index.save(folder, [ESTIMATES, *tables.file_names()])


def _shows_stored_rows(index: DerivedIndex, folder: Path, manifest: Manifest, store: Store) -> bool:
    if index.rows_key == rows_key(manifest, store):
        return True
    # A migrated manifest no longer has the text from which its own release made the key.
    stored_text = (folder / FILE).read_text(encoding="utf-8")
    return index.rows_key == version_1_rows_key(stored_text, [path.name for path in store.parts])


def _is_partial(manifest: Manifest, fits_done: int, fits_total: int) -> bool:
    if not manifest.study:  # Rows that were computed elsewhere are all that there will be.
        return False
    return fits_done < fits_total or not all(scenario.settled for scenario in manifest.scenarios)


def _write_tables(
    folder: Path,
    manifest: Manifest,
    tables: DerivedTables,
    failures: list[FailureGroup],
    partial: bool,
) -> None:
    if all(group.is_warning for group in failures):
        tables.summary_common.clear()  # It would only repeat the summary.
    tables.summary.write(folder, partial=partial, even_if_empty=bool(manifest.scenarios))
    tables.summary_common.write(folder, partial=partial)
    tables.comparisons.write(folder, partial=partial)
    tables.convergence.write(folder, partial=partial)
    tables.adjustments.write(folder)
    tables.criteria.write(folder)
