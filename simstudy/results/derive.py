"""Keeping the tables of a results folder up to date with its store."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import attrs
import numpy as np

from simstudy.interfaces import Metric
from simstudy.plugins.content import digest, environment
from simstudy.results.folder import ESTIMATES
from simstudy.results.index import DerivedIndex, holds_finished_results, manifest_key
from simstudy.results.isolated_metrics import isolated
from simstudy.results.manifest import FILE, Manifest
from simstudy.results.metric_copies import OnCopies
from simstudy.results.replacement import replacing_results
from simstudy.results.store import Store
from simstudy.results.summariser import Summariser
from simstudy.results.table import DerivedTables
from simstudy.spec.sharing import without_paths
from simstudy.tables.atomic import write_whole


def rows_key(manifest: Manifest, store: Store) -> str:
    """A key that changes whenever the rows of the results do."""
    return digest(manifest.text(), [path.name for path in store.parts])


def derive(
    folder: Path,
    manifest: Manifest,
    store: Store,
    metrics: Mapping[str, Metric],
    key: str,
    add_report: Callable[[Path], object] | None = None,
) -> None:
    """Make a folder's manifest and tables show these rows under these metrics, unless they do.

    Args:
        folder: The results folder. What it shows stays until all that replaces it is written.
        manifest: The study.
        store: Its fits.
        metrics: Those of the manifest's metrics that can be computed now.
        key: Identifies those metrics.
        add_report: Writes the report, given the folder that holds the tables.
    """
    manifest = manifest.fixed()
    index = DerivedIndex.load(folder)
    is_current = index.rows_key == rows_key(
        manifest, store
    ) and index.metrics_key == _with_software(key)
    # A user's metric may read a file, or anything else that no key sees.
    if any(isinstance(metric, OnCopies) for metric in metrics.values()):
        is_current = False
    if not (is_current and index.describes_manifest(folder) and index.tables_are_intact(folder)):
        with replacing_results(folder) as draft:
            index = write_tables(draft, manifest, store, metrics, key, earlier=folder)
            if add_report:
                add_report(draft)
    elif add_report:
        add_report(folder)
    if not index.partial:
        manifest.clear_pending(folder)


def write_tables(
    folder: Path,
    manifest: Manifest,
    store: Store,
    metrics: Mapping[str, Metric],
    key: str,
    earlier: Path,
) -> DerivedIndex:
    """Write the manifest, the tables and their index in an empty folder.

    The arguments are as in `derive`. `earlier` is the results folder that the fits came from.
    """
    with isolated(metrics, manifest) as isolated_metrics, np.errstate(all="ignore"):
        summariser = Summariser(manifest, store, isolated_metrics)
        tables = summariser.run(folder / ESTIMATES)
    warnings = list(summariser.metric_warnings.values())
    warnings += summariser.empty_metrics.warnings(raised=summariser.metric_warnings)
    diagnostics = list(summariser.diagnostic_labels.values())
    index = DerivedIndex(
        manifest_key=manifest_key(manifest.text().encode()),
        rows_key=rows_key(manifest, store),
        metrics_key=_with_software(key),
        fits_done=summariser.fits_done,
        fits_total=manifest.fits_total,
        partial=_is_partial(manifest, summariser.fits_done),
        failures=summariser.failures.commonest(),
        warnings=list(map(without_paths, warnings)),
        diagnostics=diagnostics,
        answers=[label for label in diagnostics if label in summariser.answers],
    )

    # A study's own metrics are computed only by running it, but their earlier rows may still hold.
    unavailable = [label for label in manifest.metrics if label not in metrics]
    if unavailable and _shows_the_same_fits(earlier, index, tables):
        tables.summary.carry_over(earlier, unavailable)
        tables.summary_common.carry_over(earlier, unavailable)
    elif unavailable:
        warning = f"left out until the study is run again: {', '.join(unavailable)}"
        index = attrs.evolve(index, warnings=[*index.warnings, warning])

    _write_files(folder, manifest, tables, index)
    write_whole(folder / FILE, manifest.text())
    index.save(folder, [ESTIMATES, *tables.file_names()])
    return index


def _with_software(metrics_key: str) -> str:
    return digest(metrics_key, environment())


def _shows_the_same_fits(earlier: Path, index: DerivedIndex, tables: DerivedTables) -> bool:
    """Under one manifest, a finished study's fits change only when failures are tried again."""
    if not holds_finished_results(earlier) or not tables.summary.parquet_file(earlier).exists():
        return False
    previous = DerivedIndex.load(earlier)
    return (
        manifest_key((earlier / FILE).read_bytes()) == index.manifest_key
        and previous.fits_done == index.fits_done
        and previous.failures == index.failures
    )


def _is_partial(manifest: Manifest, fits_done: int) -> bool:
    if not manifest.study:  # Rows that were computed elsewhere are all that there will be.
        return False
    is_settled = all(scenario.settled for scenario in manifest.scenarios)
    return fits_done < manifest.fits_total or not is_settled


def _write_files(
    folder: Path, manifest: Manifest, tables: DerivedTables, index: DerivedIndex
) -> None:
    partial = index.partial
    if all(group.is_warning for group in index.failures):
        tables.summary_common.clear()  # It would only repeat the summary.
    tables.summary.write(folder, partial=partial, even_if_empty=bool(manifest.scenarios))
    tables.summary_common.write(folder, partial=partial)
    tables.comparisons.write(folder, partial=partial)
    tables.ranking.write(folder, partial=partial)
    tables.convergence.write(folder, partial=partial)
    tables.adjustments.write(folder)
    tables.criteria.write(folder)
