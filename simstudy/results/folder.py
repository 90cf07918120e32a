"""The layout of a results folder, and claiming one for a run."""

from __future__ import annotations

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.paths import is_system_file
from simstudy.results.manifest import FILE, Manifest, NewerFormatError

#: An empty file which says that simstudy may write in the folder.
MARK = ".simstudy"
ESTIMATES = "estimates.parquet"
GENERATORS = Path("generators")
STORE = Path("store")
PARTS = STORE / "parts"
DERIVED = STORE / "derived"
#: Where new tables and a new report are written, before they replace the folder's own.
DRAFT = STORE / "draft"
#: Where `report` shows an unfinished run, while the folder keeps finished results.
PARTIAL = STORE / "partial"
_LOCK = STORE / "lock"
_TABLES_LOCK = DERIVED / "lock"
#: A draft this old is a killed process's. A newer one may be a shard's, which holds no lock.
_ABANDONED_SECONDS = 3600


def check_ours(folder: Path) -> None:
    """Refuse a folder that holds anything but results that this release may add to."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder for results")
    # Listed first: a shard that starts beside this process makes the mark before any other file.
    contents = list(folder.iterdir())
    is_marked = folder / MARK in contents or (folder / MARK).exists()
    if (folder / FILE).exists():
        try:
            Manifest.load(folder)
        except NewerFormatError:
            raise
        except InputError:
            if not is_marked:  # In a marked folder, a run replaces a damaged manifest.
                raise
    elif not is_marked and not all(map(is_system_file, contents)):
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
    check_ours(folder)
    is_new = not folder.exists()
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    mark_ours(folder)
    with ExitStack() as stack:
        if _has_locks(folder):
            stack.enter_context(_lock_at_once(folder))
        else:
            Monitor().warn(f"the disk of {folder} has no locks, so start no second run there")
        try:
            _remove_abandoned_drafts(folder)
            yield
        finally:
            stack.close()
            if is_new:
                _remove_if_unused(folder, new_parents)


@contextmanager
def writing_tables(folder: Path) -> Iterator[None]:
    """Wait for a turn to write the folder's tables, which `report` may do during a run."""
    import filelock

    with filelock.FileLock(folder / _TABLES_LOCK) if _has_locks(folder) else nullcontext():
        yield


def _lock_at_once(folder: Path) -> AbstractContextManager[object]:
    import filelock

    try:
        return filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}") from None


def _has_locks(folder: Path) -> bool:
    """False on a disk that refuses `flock`, as Lustre and NFS may.

    There filelock waits for ever, or takes a file's presence as the lock, which outlives a kill.
    """
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in [*(folder / STORE).rglob(".*.draft"), *(folder / GENERATORS).glob(".*.draft")]:
        with suppress(FileNotFoundError):  # Its writer has finished since.
            if time.time() - draft.stat().st_mtime < _ABANDONED_SECONDS:
                continue
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                draft.unlink()


def _remove_if_unused(folder: Path, new_parents: Sequence[Path]) -> None:
    """So that a study that is refused leaves nothing behind."""
    made_by_claiming = {folder / MARK, folder / STORE, folder / _LOCK}
    if all(path in made_by_claiming for path in folder.rglob("*")):
        shutil.rmtree(folder)
        with suppress(OSError):
            for parent in new_parents:
                parent.rmdir()
