"""Whether a folder's report shows its tables. One that does not is removed, not left to mislead."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simstudy.results.folder import DERIVED
from simstudy.tables.atomic import write_whole

REPORT = "report.html"
_STAMP = DERIVED / "report.json"


def _read(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _STAMP).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {"of": None, "files": []}


def is_current(folder: Path, state: Any) -> bool:
    stamp = _read(folder)
    return stamp["of"] == state.rows + state.metrics and all(
        (folder / x).exists() for x in stamp["files"]
    )


def stamp_report(folder: Path, state: Any, files: Sequence[str]) -> None:
    write_whole(folder / _STAMP, json.dumps({"of": state.rows + state.metrics, "files": files}))


def discard_report(folder: Path) -> None:
    """Only the files that a report wrote. Any of the user's own beside them stay."""
    written = set(_read(folder)["files"])
    for path in (folder / REPORT, *folder.glob("figures/*"), *folder.glob("tables/*")):
        if path.relative_to(folder).as_posix() in written:
            path.unlink(missing_ok=True)
    (folder / _STAMP).unlink(missing_ok=True)
