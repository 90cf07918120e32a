"""Replacing a folder's manifest, tables and report only once the new ones are complete."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstudy.results.folder import DRAFT
from simstudy.results.index import TABLES_INDEX, discard_report
from simstudy.results.manifest import FILE
from simstudy.results.table import DerivedTables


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

    discard_report(folder)
    (draft / first).replace(folder / first)
    for name in map(Path, DerivedTables.empty([]).file_names()):
        if name not in files:
            (folder / name).unlink(missing_ok=True)
    for name in [*sorted(files - {first, last}), last]:
        (draft / name).replace(folder / name)
