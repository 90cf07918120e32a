"""A results folder as a Python object."""

from __future__ import annotations

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.errors import InputError
from simstudy.report.material import ReportData
from simstudy.results.display import aligned
from simstudy.results.folder import DERIVED
from simstudy.results.index import REPORT, DerivedIndex
from simstudy.results.manifest import Manifest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_TABLES = ("summary", "summary_common", "comparisons", "convergence", "adjustments", "criteria")
_HELD_BYTES = 32 << 20
_SHOWN_ROWS = 150


def _table(name: str, description: str) -> Any:
    def read(results: Results) -> pd.DataFrame:
        return results.arrow(name).to_pandas()

    read.__doc__ = description
    return cached_property(read)


class Results:
    """The tables of a study, as pandas frames. A later run in the same folder leaves them be."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        scratch: tempfile.TemporaryDirectory[str] | None = None,
    ) -> None:
        import pyarrow as pa

        self.folder, self.manifest, self._scratch = folder, manifest, scratch
        self.index = DerivedIndex.load(folder)
        paths = {name: folder / DERIVED / f"{name}.parquet" for name in _TABLES}
        self._files = {
            name: pa.OSFile(str(path))
            if path.stat().st_size > _HELD_BYTES
            else pa.BufferReader(path.read_bytes())
            for name, path in (paths | {"estimates": folder / "estimates.parquet"}).items()
        }

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Results:
        """Open a results folder. Tables that are behind its store are brought up to date."""
        from simstudy.commands.running import rebuild

        return rebuild(folder, report=False, reuse=True)

    estimates = _table("estimates", "One row for each fit and estimand.")
    summary = _table("summary", "Each metric, with its Monte Carlo error.")
    comparisons = _table("comparisons", "Paired differences between estimators.")
    convergence = _table("convergence", "The slope of log RMSE on log n.")
    adjustments = _table("adjustments", "What `adjust` asked for, and what it achieved.")
    criteria = _table("criteria", "How each generator compares with its held-out rows.")

    @cached_property
    def summary_common(self) -> pd.DataFrame:
        """The summary over the replicates on which every estimator succeeded."""
        table = self.arrow("summary_common")
        return table.to_pandas() if len(table) else self.summary

    def arrow(self, name: str) -> Any:
        """One of the tables, in Arrow."""
        import pyarrow.parquet as pq

        return pq.ParquetFile(self._files[name]).read(use_threads=False)

    @cached_property
    def _material(self) -> ReportData:
        return ReportData(self.folder, self.manifest, self.index, self.arrow)

    def notes(self) -> list[str]:
        """What a reader of the summary must know: gaps, failures and warnings."""
        return self._material.notes()

    def __repr__(self) -> str:
        parts = [
            f"{aligned(*table)}\n{caption}\n"
            for table, caption in self._material.tables(_SHOWN_ROWS)
        ]
        return "\n".join([*parts, *self.notes()]).strip("\n") or "There are no results."

    def _repr_html_(self) -> str:
        from simstudy.report.page import notebook_html

        return notebook_html(self._material, _SHOWN_ROWS)

    def plot(self, name: str = "rmse", **where: Any) -> Figure:
        """A Matplotlib figure: a metric against n, or one of the report's by its file's name.

        Keywords narrow the scenarios, as in `plot("zip", n=500)`.
        """
        from simstudy.report.catalogue import one_figure

        return one_figure(self._material.narrowed(where), name)

    def write_report(self) -> Path:
        """Write `report.html`, `figures/` and `tables/`, unless they are up to date."""
        if not self.index.report_is_current(self.folder):
            from simstudy.report.page import write_report

            write_report(self._material)
        return self.folder / REPORT


def results_folder(study: Path | None, out: str | os.PathLike[str] | None) -> tuple[Path, Any]:
    """`out`; or `results/NAME` beside a study file; or a temporary folder, with its keeper."""
    if out is not None:
        return Path(out), None
    if study is not None:
        return study.parent / "results" / study.stem, None
    scratch = tempfile.TemporaryDirectory(prefix="simstudy-")
    return Path(scratch.name), scratch


def check_destination(out: Path, inputs: list[Path]) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder; give a file to write")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs; choose another file to write")
