"""The index of the files that are derived from a folder's store: its tables and its report.

The tables and the report are written at different times, perhaps by different processes, so
each has a file of its own in `store/derived`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import attrs

from simstudy.results.failures import FailureGroup
from simstudy.results.folder import DERIVED, ESTIMATES, PARTS
from simstudy.results.manifest import FILE
from simstudy.results.migrations import migrated_index, version_1_rows_key
from simstudy.results.parts import part_files
from simstudy.results.table import summary_header
from simstudy.tables.atomic import write_whole

REPORT = "report.html"
TABLES_INDEX = DERIVED / "state.json"
_REPORT_INDEX = DERIVED / "report.json"


@attrs.frozen
class DerivedIndex:
    """What a folder's tables were made from, how much they cover, and what went wrong.

    Attributes:
        manifest_key: Identifies the manifest that the tables go with. Format 1 has none.
        rows_key: Identifies the manifest and the stored rows that the tables show.
        metrics_key: Identifies the metrics, and the software that computed them.
        fits_done: How many of the study's fits are stored, failed ones included.
        fits_total: How many fits the study asks for.
        partial: Whether fits are missing, or more replicates may be needed.
        failures: The fits that failed or warned, by cause, with the commonest first.
        warnings: Sentences about the summary itself, such as a metric that is left empty.
        diagnostics: The labels of the diagnostics' means in the summary.
        answers: Those of them that are the answers of estimators with no estimate.
        tables: The size and modification time of each table's file, as it was written.
    """

    manifest_key: str = ""
    rows_key: str = ""
    metrics_key: str = ""
    fits_done: int = 0
    fits_total: int = 0
    partial: bool = False
    failures: list[FailureGroup] = attrs.field(factory=list)
    warnings: list[str] = attrs.field(factory=list)
    diagnostics: list[str] = attrs.field(factory=list)
    answers: list[str] = attrs.field(factory=list)
    tables: dict[str, list[int]] = attrs.field(factory=dict)

    @classmethod
    def load(cls, folder: Path) -> DerivedIndex:
        """The folder's index. One that is absent or unreadable is empty, and matches no rows."""
        try:
            fields = migrated_index(json.loads((folder / TABLES_INDEX).read_bytes()))
            failures = [FailureGroup(**group) for group in fields.pop("failures")]
            return cls(failures=failures, **fields)
        except (OSError, ValueError, TypeError, KeyError):
            return cls()

    def save(self, folder: Path, table_files: Iterable[str]) -> None:
        """Record that these files, as they are now, are the tables that the index describes."""
        tables = {name: _size_and_time(folder / name) for name in table_files}
        fields = attrs.asdict(attrs.evolve(self, tables=tables))
        write_whole(folder / TABLES_INDEX, json.dumps(fields))

    @property
    def exists(self) -> bool:
        """False for the empty index of a folder that has none."""
        return bool(self.rows_key)

    def describes_manifest(self, folder: Path) -> bool:
        """Whether the tables go with the folder's manifest."""
        if not (folder / FILE).exists():
            return False
        content = (folder / FILE).read_bytes()
        if self.manifest_key:
            return self.manifest_key == manifest_key(content)
        part_names = [path.name for path in part_files(folder / PARTS)]
        return not part_names or self.rows_key == version_1_rows_key(content.decode(), part_names)

    def tables_are_whole(self, folder: Path) -> bool:
        """Whether each Parquet file has the size that it was written with, as a copy does too."""
        return (folder / ESTIMATES).exists() and all(
            _size_and_time(folder / name)[:1] == saved[:1]
            for name, saved in self.tables.items()
            if name.endswith(".parquet")
        )

    def tables_are_intact(self, folder: Path) -> bool:
        """Whether every table's file is as it was written."""
        return all(_size_and_time(folder / name) == saved for name, saved in self.tables.items())

    def save_report(self, folder: Path, report_files: Iterable[str]) -> None:
        """Record that these files are the report of the tables that the index describes."""
        fields = {"of": self._report_key, "files": list(report_files)}
        write_whole(folder / _REPORT_INDEX, json.dumps(fields))

    def report_is_current(self, folder: Path) -> bool:
        """Whether the folder has a whole report of the tables that the index describes."""
        key, report_files = _saved_report(folder)
        return key == self._report_key and all((folder / name).exists() for name in report_files)

    @property
    def _report_key(self) -> str:
        return self.rows_key + self.metrics_key


def manifest_key(content: bytes) -> str:
    """Identifies a manifest by the content of its file."""
    return hashlib.sha256(content).hexdigest()


def holds_finished_results(folder: Path) -> bool:
    """Whether the folder's manifest and tables are those of a run that ended."""
    index = DerivedIndex.load(folder)
    if index.exists:
        return not index.partial and index.describes_manifest(folder)
    header = summary_header(folder)
    return bool(header) and "partial" not in header


def pin_index(folder: Path) -> None:
    """Tie an index of format 1 to its manifest, before the parts that it names are changed."""
    index = DerivedIndex.load(folder)
    if index.exists and not index.manifest_key and index.describes_manifest(folder):
        pinned = attrs.evolve(index, manifest_key=manifest_key((folder / FILE).read_bytes()))
        write_whole(folder / TABLES_INDEX, json.dumps(attrs.asdict(pinned)))


def report_files(folder: Path) -> list[Path]:
    """The files of a folder's report, without any of the user's own beside them."""
    _, names = _saved_report(folder)
    beside = (*folder.glob("figures/*"), *folder.glob("tables/*"))
    written = [path for path in beside if path.relative_to(folder).as_posix() in names]
    return [folder / REPORT, *written, folder / _REPORT_INDEX]


def discard_report(folder: Path) -> None:
    """Remove a report, so that it can't mislead."""
    for path in report_files(folder):
        path.unlink(missing_ok=True)


def _saved_report(folder: Path) -> tuple[str | None, list[str]]:
    """The key of the tables that the folder's report shows, and the report's files."""
    try:
        fields = json.loads((folder / _REPORT_INDEX).read_bytes())
        return fields["of"], fields["files"]
    except (OSError, ValueError, TypeError, KeyError):
        return None, []


def _size_and_time(path: Path) -> list[int]:
    """Empty if there is no such file."""
    if not path.exists():
        return []
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
