"""`report`: a folder's tables and report, made again from its stored fits."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import numpy as np

from simstudy.commands.results import Results, open_store, report_writer
from simstudy.commands.running import installed_metrics
from simstudy.monitor import Monitor
from simstudy.paths import user_path
from simstudy.random_state import keeping_random_state
from simstudy.results.derive import derive, write_tables
from simstudy.results.folder import PARTIAL, writing_tables
from simstudy.results.index import DerivedIndex, holds_finished_results
from simstudy.results.manifest import PENDING, Manifest
from simstudy.results.store import MISSING, Store
from simstudy.results.stored_tables import has_tables


@keeping_random_state()
def rebuild(folder: str | os.PathLike[str], *, report: bool = True) -> Results:
    """Write a folder's tables and report again from what is stored, also while a run is going.

    It runs none of the study's own code, and never replaces finished results with partial ones.
    If the folder has both, the partial ones are written to `store/partial`, and are returned.
    Tables whose fits are no longer stored are kept, and the report is made from them.

    Args:
        folder: A results folder.
        report: Whether to write `report.html`, `figures/` and `tables/` as well as the tables.
    """
    folder = user_path(folder)
    Manifest.load(folder)  # Refuses any other folder, before the lock is written there.
    with writing_tables(folder):
        latest = Manifest.latest(folder)
        store = open_store(folder, latest)
        if not holds_finished_results(folder):
            may_derive = bool(store.parts) or not has_tables(folder)
            return _rebuilt(folder, latest, store if may_derive else None, report)

        finished = Manifest.load(folder)
        is_pending = latest.text() != finished.text()
        its_store = Store(store.folder, finished.timeout) if is_pending else store
        may_derive = _may_derive_again(folder, finished, its_store)
        results = _rebuilt(folder, finished, its_store if may_derive else None, report)
        return _rebuilt_apart(folder, latest, store, report) if is_pending else results


def _may_derive_again(folder: Path, finished: Manifest, store: Store) -> bool:
    """Whether the store still holds the very fits that finished tables show."""
    index = DerivedIndex.load(folder)
    if (folder / PENDING).exists() and index.tables_are_whole(folder):
        return False  # The unfinished run may have replaced some of them.
    stored = sum(
        np.count_nonzero(store.outcomes(cell, scenario.replicates) != MISSING)
        for scenario in finished.scenarios
        for cell in scenario.cells.values()
    )
    return bool(stored >= (index.fits_done or finished.fits_total))


def _rebuilt(folder: Path, manifest: Manifest, store: Store | None, report: bool) -> Results:
    """Without a store, the tables stay as they are."""
    add_report = report_writer(manifest) if report else None
    if store is not None:
        derive(folder, manifest, store, *installed_metrics(manifest.installed_metrics), add_report)
    elif add_report:
        add_report(folder)
    return Results(folder, manifest)


def _rebuilt_apart(folder: Path, manifest: Manifest, store: Store, report: bool) -> Results:
    apart = folder / PARTIAL
    shutil.rmtree(apart, ignore_errors=True)
    write_tables(apart, manifest, store, *installed_metrics(manifest.installed_metrics), folder)
    results = Results(apart, manifest)
    if report:
        results.write_report()
    Monitor().warn(
        f"{folder} keeps its finished results until the later run ends; "
        f"that run's results so far are in {apart}"
    )
    return results
