"""What `summarize` and `assess` share: tables in, and a results folder that has no study out."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simstudy.commands.results import Results
from simstudy.commands.running import installed_metrics
from simstudy.errors import InputError
from simstudy.paths import user_path
from simstudy.plan.manifest import definitions
from simstudy.plugins.options import Reader
from simstudy.results.derive import derive
from simstudy.results.manifest import FILE, Manifest
from simstudy.results.store import Store
from simstudy.tables.table import Table, TableFile


def open_table(
    source: Any,
    sheet: str | None,
    decimal: str | None,
    encoding: str | None,
    na: Sequence[str | float],
) -> Table:
    """The table in a data frame, or in the file at a path, with the options of `TableFile`."""
    is_file = isinstance(source, str | os.PathLike)
    options = {"sheet": sheet, "decimal": decimal, "encoding": encoding, "na": na}
    file: TableFile = Reader().read({"path": source if is_file else "", **options}, TableFile)
    return file.read(user_path(source)) if is_file else Table.of_frame(source, na=file.na)


def refuse_study_folder(folder: Path) -> None:
    """A study's results are never written over."""
    if (folder / FILE).exists() and Manifest.load(folder).study:
        raise InputError(f"{folder} holds a study's results; choose another folder")


def write_results(
    folder: Path, manifest: Manifest, store: Store, scratch: Any, report: bool
) -> Results:
    """Write the manifest, the tables and perhaps the report. `scratch` is a temporary folder."""
    metrics, metrics_key = installed_metrics(manifest.metrics)
    manifest.definitions["metrics"] = definitions(metrics)
    manifest.save(folder)
    derive(folder, manifest, store, metrics, metrics_key)
    results = Results(folder, manifest, scratch)
    if report:
        results.write_report()
    return results
