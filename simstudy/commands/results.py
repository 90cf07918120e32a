"""A results folder as a Python object."""

from __future__ import annotations

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.commands.running import installed_metrics
from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.report.alerts import terminal_warnings
from simstudy.report.data import ReportData
from simstudy.report.text_tables import main_tables
from simstudy.results.derive import derive, tables_are_current
from simstudy.results.display import aligned
from simstudy.results.folder import DERIVED, ESTIMATES, PARTS
from simstudy.results.index import REPORT, DerivedIndex
from simstudy.results.manifest import Manifest
from simstudy.results.store import Store
from simstudy.results.table import DerivedTables

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

#: A table's file is read into memory if it is no larger than this, and otherwise kept open.
_MOST_BYTES_IN_MEMORY = 32 * 2**20
_MOST_SHOWN_ROWS = 150


class Results:
    """The tables of a study, as pandas frames. A later run in the same folder leaves them be.

    Attributes:
        folder: The results folder.
        manifest: The study as it was resolved.
        index: How many fits the tables cover, and the `failures` and `warnings`.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        scratch: tempfile.TemporaryDirectory[str] | None = None,
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.index = DerivedIndex.load(folder)
        self._scratch = scratch  # A temporary folder lasts as long as something refers to it.
        self._files = {
            name: _snapshot(folder / DERIVED / f"{name}.parquet") for name in DerivedTables._fields
        }
        self._files["estimates"] = _snapshot(folder / ESTIMATES)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Results:
        """Open a results folder. Tables that are behind its store are brought up to date."""
        return cls(Path(folder), refresh_tables(Path(folder), reuse=True))

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """One row for each fit and estimand."""
        return self.arrow("estimates").to_pandas()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each metric, with its Monte Carlo error."""
        return self.arrow("summary").to_pandas()

    @cached_property
    def summary_common(self) -> pd.DataFrame:
        """The summary over the replicates on which every estimator succeeded."""
        table = self.arrow("summary_common")
        return table.to_pandas() if len(table) else self.summary

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences between estimators."""
        return self.arrow("comparisons").to_pandas()

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """The slope of log RMSE on log n."""
        return self.arrow("convergence").to_pandas()

    @cached_property
    def adjustments(self) -> pd.DataFrame:
        """What `adjust` asked for, and what it achieved."""
        return self.arrow("adjustments").to_pandas()

    @cached_property
    def criteria(self) -> pd.DataFrame:
        """How each generator compares with its held-out rows."""
        return self.arrow("criteria").to_pandas()

    def arrow(self, name: str) -> pa.Table:
        """One of the tables, in Arrow."""
        import pyarrow.parquet as pq

        return pq.ParquetFile(self._files[name]).read(use_threads=False)

    def warnings(self) -> list[str]:
        """What a reader of the summary must know: what it lacks, and the fits that failed."""
        return terminal_warnings(self._report_data)

    def plot(self, name: str = "rmse", **where: Any) -> Figure:
        """A Matplotlib figure: a metric against n, or one of the report's by its file's name.

        Keywords narrow the scenarios, as in `plot("zip", n=500)`.
        """
        from simstudy.report.catalogue import one_figure

        return one_figure(self._report_data.narrowed(where), name)

    def write_report(self) -> Path:
        """Write `report.html`, `figures/` and `tables/`, unless they are up to date."""
        if not self.index.report_is_current(self.folder):
            from simstudy.report.files import write_report

            write_report(self._report_data)
        return self.folder / REPORT

    def __repr__(self) -> str:
        tables = main_tables(self._report_data, _MOST_SHOWN_ROWS).values()
        paragraphs = [f"{aligned(table)}\n{caption}\n" for table, caption in tables]
        return "\n".join([*paragraphs, *self.warnings()]).strip("\n") or "There are no results."

    def _repr_html_(self) -> str:
        from simstudy.report.page import notebook_html

        return notebook_html(self._report_data, _MOST_SHOWN_ROWS)

    @cached_property
    def _report_data(self) -> ReportData:
        return ReportData(self.folder, self.manifest, self.index, self.arrow)


def refresh_tables(folder: Path, reuse: bool) -> Manifest:
    """Bring a folder's tables up to date with its store, and give its manifest.

    `reuse` keeps tables that show the stored rows, even if another release wrote them.
    """
    manifest = Manifest.load(folder)
    store = Store(folder / PARTS, manifest.timeout)
    for path in store.damaged:
        Monitor().warn(f"{path} is damaged; run the study again to compute its rows")
    if not (reuse and tables_are_current(folder, manifest, store)):
        entries = {k: v for k, v in manifest.metrics.items() if k not in manifest.own_metrics}
        derive(folder, manifest, store, *installed_metrics(entries))
    return manifest


def _snapshot(path: Path) -> pa.NativeFile:
    """The file's present content, which stays readable when another file takes its place."""
    import pyarrow as pa

    if path.stat().st_size > _MOST_BYTES_IN_MEMORY:
        return pa.OSFile(str(path))
    return pa.BufferReader(path.read_bytes())


def results_folder(
    study: Path | None, out: str | os.PathLike[str] | None
) -> tuple[Path, tempfile.TemporaryDirectory[str] | None]:
    """`out`; or `results/NAME` beside a study file; or a temporary folder, which is given too."""
    if out is not None:
        return Path(out), None
    if study is not None:
        return study.parent / "results" / study.stem, None
    scratch = tempfile.TemporaryDirectory(prefix="simstudy-")
    return Path(scratch.name), scratch


def check_destination(out: Path, inputs: list[Path]) -> None:
    """Refuse to write a file over a folder, or over one of the command's inputs."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give a file to write")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs; choose another file to write")
