"""Claiming a results folder for one run."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from simstudy.errors import InputError
from simstudy.results.manifest import FILE, Manifest

MARK = ".simstudy"
PARTS = Path("store", "parts")
DERIVED = Path("store", "derived")


def check_ours(folder: Path) -> None:
    """Refuse a folder that holds anything but simstudy's results."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder for results")
    if (folder / FILE).exists():
        try:
            Manifest.load(folder)
        except InputError as error:
            if "newer" in error.cause or not (folder / MARK).exists():
                raise
    elif folder.exists() and any(folder.iterdir()) and not (folder / MARK).exists():
        raise InputError(f"{folder} holds files that are not simstudy's; choose another folder")


def mark_ours(folder: Path) -> None:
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
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    mark_ours(folder)
    lock = filelock.FileLock(folder / "store" / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}") from None
    try:
        for draft in (folder / "store").rglob(".*.draft"):
            if draft.parent != folder / DERIVED:  # `report` may be writing there.
                draft.unlink()
        yield
    finally:
        lock.release()
        # A study that is refused leaves nothing behind.
        if made and all(path.name in (MARK, "store", "lock") for path in folder.rglob("*")):
            shutil.rmtree(folder)
            with suppress(OSError):
                for parent in made[1:]:
                    parent.rmdir()
