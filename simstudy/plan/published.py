"""The one fit of a generator that all the users of a results folder share.

The same options may give other weights on another processor. So where several processes fit at
once, the first to finish publishes its fit, and the others drop theirs and read that one.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from simstudy.interfaces import Fitted
from simstudy.interfaces.fitted import read_fitted, write_fitted
from simstudy.tables.atomic import draft_of


def publish(folder: Path, fitted: Fitted) -> Fitted:
    """Store a fit as `folder` unless one is there by now. Returns the one that is."""
    draft = draft_of(folder)
    try:
        write_fitted(draft, fitted)
        draft.rename(folder)  # No system lets a folder take the place of one that holds files.
    except OSError:
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return read_fitted(folder)


def withdraw(folder: Path) -> None:
    """Remove a damaged fit in one step, so that a new one can be published."""
    draft = draft_of(folder)
    with suppress(FileNotFoundError):  # Another process has just done so.
        folder.rename(draft)
    shutil.rmtree(draft, ignore_errors=True)
