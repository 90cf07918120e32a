"""`prune`: delete what a results folder stores and its study no longer uses."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import attrs

from simstudy.paths import user_path
from simstudy.results.folder import DRAFT, claimed, writing_tables
from simstudy.results.index import pin_index
from simstudy.results.manifest import Manifest
from simstudy.results.pruning import prune_criteria, prune_fits, prune_generators, prune_truths


@attrs.frozen
class Pruned:
    """What `prune` deleted. As text it is a sentence.

    Attributes:
        fits: The number of fits.
        generators: The number of fitted generators.
        truths: The number of computed truths.
        criteria: The number of criteria's results.
        bytes_freed: How much smaller the folder has become.
    """

    fits: int
    generators: int
    truths: int
    criteria: int
    bytes_freed: int

    def __str__(self) -> str:
        counts = {
            "fit(s)": self.fits,
            "fitted generator(s)": self.generators,
            "truth(s)": self.truths,
            "criterion result(s)": self.criteria,
        }
        deleted = ", ".join(f"{count:,} {noun}" for noun, count in counts.items() if count)
        if not deleted and not self.bytes_freed:
            return "Nothing to delete: the study uses all that is stored."
        return (
            f"Deleted {deleted or 'what a stopped run had left'}; freed {_size(self.bytes_freed)}."
        )


def prune(folder: str | os.PathLike[str]) -> Pruned:
    """Delete the fits, fitted generators, truths and criteria that a study no longer uses.

    The study is the one that was last run in the folder. If that run did not end, the finished
    results before it keep their fits too. The tables and the report stay as they are. It is safe
    to stop at any moment.

    Args:
        folder: A results folder.

    Raises:
        InputError: If it is none, or a run is using it.
    """
    folder = user_path(folder)
    Manifest.load(folder)  # Refuses any other folder, before the lock is written there.
    with claimed(folder), writing_tables(folder):
        manifests = [Manifest.load(folder), Manifest.latest(folder)]
        pin_index(folder)
        size_before = _bytes_in(folder)
        shutil.rmtree(folder / DRAFT, ignore_errors=True)
        return Pruned(
            fits=prune_fits(folder, manifests),
            generators=prune_generators(folder, manifests),
            truths=prune_truths(folder, manifests),
            criteria=prune_criteria(folder, manifests),
            bytes_freed=size_before - _bytes_in(folder),
        )


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"
