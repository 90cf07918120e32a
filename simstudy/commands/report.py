"""`report`: a folder's tables and report, made again from its stored fits."""

from __future__ import annotations

import os
from pathlib import Path

from simstudy.commands.results import Results, refresh_tables


def rebuild(folder: str | os.PathLike[str], *, report: bool = True) -> Results:
    """Write a folder's tables and report again from what is stored, also while a run is going.

    It runs none of the study's own code.

    Args:
        folder: A results folder.
        report: Whether to write `report.html`, `figures/` and `tables/` as well as the tables.
    """
    folder = Path(folder)
    results = Results(folder, refresh_tables(folder, reuse=False))
    if report:
        results.write_report()
    return results
