"""The layout of a results folder, and claiming one for a run."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from simstudy.errors import InputError
from simstudy.paths import is_system_file
from simstudy.results.manifest import FILE, Manifest, NewerFormatError

#: An empty file which says that simstudy may write in the folder.
MARK = ".simstudy"
ESTIMATES = "estimates.parquet"
STORE = Path("store")
PARTS = STORE / "parts"
DERIVED = STORE / "derived"
#: Where new tables and a new report are written, before they replace the folder's own.
DRAFT = STORE / "draft"
#: Where `report` shows an unfinished run, while the folder keeps finished results.
PARTIAL = STORE / "partial"
_LOCK = STORE / "lock"
_TABLES_LOCK = DERIVED / "lock"


def check_ours(folder: Path) -> None:
    """Refuse a folder that holds anything but results that this release may add to."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder for results")
    is_marked = (folder / MARK).exists()
    if (folder / FILE).exists():
        try:
            Manifest.load(folder)
        except NewerFormatError:
            raise
        except InputError:
            if not is_marked:  # In a marked folder, a run replaces a damaged manifest.
                raise
    elif not is_marked and not all(map(is_system_file, folder.iterdir())):
        raise InputError(f"{folder} holds files that are not simstudy's; choose another folder")


def mark_ours(folder: Path) -> None:
    """Make the folder if need be, and mark it as one that simstudy may write in."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARK).touch()
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which the system releases however the process ends."""
    import filelock

    check_ours(folder)
    is_new = not folder.exists()
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    mark_ours(folder)
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}") from None
    try:
        _remove_abandoned_drafts(folder)
        yield
    finally:
        lock.release()
        if is_new:
            _remove_if_unused(folder, new_parents)


@contextmanager
def writing_tables(folder: Path) -> Iterator[None]:
    """Wait for a turn to write the folder's tables, which `report` may do during a run."""
    import filelock

    with filelock.FileLock(folder / _TABLES_LOCK):
        yield


def _remove_abandoned_drafts(folder: Path) -> None:
    where_report_writes = [folder / DERIVED, folder / DRAFT, folder / PARTIAL]
    for draft in (folder / STORE).rglob(".*.draft"):
        if not any(map(draft.is_relative_to, where_report_writes)):
            draft.unlink()


def _remove_if_unused(folder: Path, new_parents: Sequence[Path]) -> None:
    """So that a study that is refused leaves nothing behind."""
    made_by_claiming = {folder / MARK, folder / STORE, folder / _LOCK}
    if all(path in made_by_claiming for path in folder.rglob("*")):
        shutil.rmtree(folder)
        with suppress(OSError):
            for parent in new_parents:
                parent.rmdir()
