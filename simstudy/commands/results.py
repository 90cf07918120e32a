"""A results folder as a Python object."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from simstudy.commands.running import installed_metrics
from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.paths import TemporaryFolder, user_path
from simstudy.random_state import keeping_random_state
from simstudy.report.alerts import partial_warning, terminal_warnings
from simstudy.report.data import ReportData
from simstudy.report.findings import findings
from simstudy.report.text_tables import main_tables
from simstudy.results.derive import write_tables
from simstudy.results.display import aligned
from simstudy.results.folder import ESTIMATES, PARTS
from simstudy.results.index import REPORT, DerivedIndex, holds_finished_results
from simstudy.results.manifest import FILE, Manifest
from simstudy.results.parts import part_files
from simstudy.results.recovery import recovered_index, recovered_manifest, stored_or_recovered
from simstudy.results.store import Store
from simstudy.results.stored_tables import StoredTables, has_tables
from simstudy.results.table import summary_header

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

_MOST_SHOWN_ROWS = 150
_LINE_LENGTH = 100


class Results:
    """The tables of a study, as pandas frames. A later run in the same folder leaves them be.

    Attributes:
        folder: The results folder.
        manifest: The study as it was resolved.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        scratch: TemporaryFolder | None = None,
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self._scratch = scratch  # A temporary folder lasts as long as something refers to it.
        tables_folder = Path(scratch.name) if scratch else folder
        self._stored_index = DerivedIndex.load(tables_folder)
        self._tables = StoredTables(tables_folder, manifest.key_names)
        self._has_manifest = (tables_folder / FILE).exists()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Results:
        """Open a results folder. Nothing in it is written or deleted.

        Finished results are opened as they are, even while a later run is going. A folder that
        has none gives the fits that are stored so far.

        Args:
            folder: A results folder, or a copy of one. Its CSV and Parquet files are enough for
                the tables, and with `manifest.json` for the figures too.
        """
        folder = user_path(folder)
        if not (folder / FILE).exists() and (
            summary_header(folder) or (folder / ESTIMATES).exists()
        ):
            return cls(folder, recovered_manifest(folder))
        index = DerivedIndex.load(folder)
        manifest = Manifest.load(folder)
        is_finished = holds_finished_results(folder)
        has_fits = bool(part_files(folder / PARTS))
        if (is_finished and index.tables_are_whole(folder)) or (
            has_tables(folder) and not has_fits
        ):
            results = cls(folder, manifest)
            # A run that ends just now replaces the index before it replaces any table.
            return results if DerivedIndex.load(folder) == index else cls.load(folder)
        return cls._from_store(folder, manifest if is_finished else Manifest.latest(folder))

    @classmethod
    @keeping_random_state()
    def _from_store(cls, folder: Path, manifest: Manifest) -> Results:
        """With tables that are made in a temporary folder."""
        scratch = TemporaryFolder()
        metrics, key = installed_metrics(manifest.installed_metrics)
        write_tables(
            Path(scratch.name), manifest, open_store(folder, manifest), metrics, key, folder
        )
        return cls(folder, manifest, scratch)

    @cached_property
    def index(self) -> DerivedIndex:
        """How many fits the tables cover, and the `failures` and `warnings`."""
        if self._stored_index.exists:
            return self._stored_index
        return recovered_index(self.manifest, self._tables)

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
    def ranking(self) -> pd.DataFrame:
        """Each estimator's standing by RMSE in each scenario: `best`, `worse` or `unclear`."""
        return self.arrow("ranking").to_pandas()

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
        return stored_or_recovered(name, self.manifest, self._tables)

    def findings(self) -> list[str]:
        """The report's first few sentences: what to use, what to avoid, and what matters."""
        if not self._has_manifest:  # The tables alone do not state the level or the null values.
            return []
        data = self._report_data
        claims = [f"{topic}: {text}" for topic, text in findings(data).answer]
        return [partial_warning(data), *claims] if claims and data.index.partial else claims

    def warnings(self) -> list[str]:
        """What a reader of the summary must know: what it lacks, and the fits that failed."""
        return terminal_warnings(self._report_data)

    def plot(
        self, name: str = "rmse", where: Mapping[str, object] | None = None, **levels: object
    ) -> Figure:
        """A Matplotlib figure: a metric, or one of the report's by its file's name.

        Keywords choose the scenarios, as in `plot("zip", n=500)`, and so does `where={"n": 500}`.
        A figure that shows a selection says so in a footnote. It is saved with no Type 3 font.
        """
        from simstudy.report.figures.catalogue import one_figure

        self._require_manifest()
        return one_figure(self._report_data, name, {**(where or {}), **levels})

    def write_report(self) -> Path:
        """Write `report.html`, `figures/` and `tables/`, unless they are up to date."""
        self._require_manifest()
        if not self.index.report_is_current(self.folder):
            from simstudy.report.files import write_report

            write_report(self._report_data)
        return self.folder / REPORT

    def __repr__(self) -> str:
        tables = main_tables(self._report_data, _MOST_SHOWN_ROWS).values()
        paragraphs = [f"{aligned(table)}\n{caption}\n" for table, caption in tables]
        answer = "".join(f"{_wrapped(claim)}\n" for claim in self.findings())
        return (
            "\n".join([answer, *paragraphs, *self.warnings()]).strip("\n")
            or "There are no results."
        )

    def _repr_html_(self) -> str:
        from simstudy.report.page import notebook_html

        return notebook_html(self._report_data, _MOST_SHOWN_ROWS)

    @cached_property
    def _report_data(self) -> ReportData:
        return ReportData(self.folder, self.manifest, self.index, self._tables)

    def _require_manifest(self) -> None:
        """Figures mark the confidence level and the truths, which the tables do not state."""
        if not self._has_manifest:
            raise InputError(f"figures need {FILE}; copy it into {self.folder}")


def report_writer(manifest: Manifest) -> Callable[[Path], Path]:
    """Writes the report in a folder that holds this manifest's tables."""
    return lambda folder: Results(folder, manifest).write_report()


def _wrapped(text: str) -> str:
    return textwrap.fill(
        text, _LINE_LENGTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def open_store(folder: Path, manifest: Manifest) -> Store:
    """A folder's fits, to read, with a warning for each part that is damaged."""
    store = Store(folder / PARTS, manifest.timeout)
    for path in store.damaged:
        Monitor().warn(f"{path} is damaged; run the study again to compute its rows")
    return store


def results_folder(
    study: Path | None, out: str | os.PathLike[str] | None
) -> tuple[Path, TemporaryFolder | None]:
    """`out`; or `results/NAME` beside a study file; or a temporary folder, which is given too."""
    if out is not None:
        return user_path(out), None
    if study is not None:
        return study.parent / "results" / study.stem, None
    scratch = TemporaryFolder()
    return Path(scratch.name), scratch


def check_destination(out: Path, inputs: list[Path]) -> None:
    """Refuse to write a file over a folder, or over one of the command's inputs."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give a file to write")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs; choose another file to write")
