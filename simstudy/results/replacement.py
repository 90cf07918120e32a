"""Replacing a folder's manifest, tables and report only once the new ones are complete."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from simstudy.monitor import Monitor
from simstudy.results.folder import DRAFT
from simstudy.results.index import TABLES_INDEX, discard_report, report_files
from simstudy.results.manifest import FILE
from simstudy.results.table import DerivedTables

#: How long to wait for the user to close a file, and how often to look.
_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.5


@contextmanager
def replacing_results(folder: Path) -> Iterator[Path]:
    """An empty folder to write in, whose files take their places if nothing goes wrong."""
    draft = folder / DRAFT
    shutil.rmtree(draft, ignore_errors=True)  # A killed run may have left one.
    draft.mkdir(parents=True)
    try:
        yield draft
        _move_into(folder, draft)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move_into(folder: Path, draft: Path) -> None:
    """The index goes first and the manifest last.

    In between they disagree, so after a kill the tables are not trusted, and are made again.
    """
    first, last = TABLES_INDEX, Path(FILE)
    files = {path.relative_to(draft) for path in draft.rglob("*") if path.is_file()}
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)

    tables = set(map(Path, DerivedTables.empty([]).file_names()))
    _wait_until_closed([*(folder / name for name in files | tables), *report_files(folder)])
    discard_report(folder)
    (draft / first).replace(folder / first)
    for name in tables - files:
        (folder / name).unlink(missing_ok=True)
    for name in [*sorted(files - {first, last}), last]:
        (draft / name).replace(folder / name)


def _wait_until_closed(paths: Sequence[Path]) -> None:
    """Windows cannot replace a file that another program, such as Excel, has open."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    announced = set()
    while held := next(filter(_is_held, paths), None):
        if time.monotonic() > deadline:
            raise PermissionError(
                f"{held} is open in another program. Every fit is stored: close it, and run the "
                "same command again"
            )
        if held not in announced:
            announced.add(held)
            Monitor().warn(f"{held} is open in another program; close it to get the new results.")
        time.sleep(_POLL_SECONDS)


def _is_held(path: Path) -> bool:
    try:
        path.replace(path)  # This changes nothing, but is refused just as a real move would be.
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    return False
