"""Paths as users write them, and folders as their computers leave them."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path

_SYSTEM_NAMES = (".DS_Store", "Thumbs.db", "desktop.ini")
#: macOS's shadow of a file on another system's disk, and Office's mark of one that is open.
_SYSTEM_PREFIXES = ("._", "~$")


def user_path(given: str | os.PathLike[str]) -> Path:
    """The path, with `~` as the home folder."""
    return Path(os.path.expanduser(given))  # noqa: PTH111  (`Path`'s own raises at "~draft")


def is_system_file(path: Path) -> bool:
    """Whether Finder, Explorer or Office put the file there unasked."""
    return path.name in _SYSTEM_NAMES or path.name.startswith(_SYSTEM_PREFIXES)


class TemporaryFolder:
    """A folder that is deleted by `cleanup`, or once nothing refers to it.

    `TemporaryDirectory` warns when it goes that way, and a fit that is running would keep the
    warning as its own.
    """

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="simstudy-")
        self.cleanup = weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.cleanup()
