"""Deleting what a results folder stores and its manifests do not use.

Each step leaves a folder that opens and resumes with every fit in use, so a kill loses nothing.
"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from simstudy.data import BoolArray, IntArray
from simstudy.errors import InputError
from simstudy.interfaces import Fitted
from simstudy.interfaces.fitted import read_fitted
from simstudy.results.folder import GENERATORS, PARTS, STORE
from simstudy.results.manifest import FILE, PENDING, Manifest
from simstudy.results.parts import (
    DecodedPart,
    Entry,
    part_files,
    read_footer,
    sequence_number,
    write_part,
)
from simstudy.tables.atomic import write_whole

_TRUTHS = STORE / "truths.json"
_CRITERIA = STORE / "criteria"
#: The name of a folder that a run made there. One that the user saved there has another.
_KEY = re.compile("[0-9a-f]{16,}")


def prune_fits(folder: Path, manifests: Sequence[Manifest]) -> int:
    """Delete the fits of other cells and later replicates, and those that were fitted again.

    Returns:
        How many were deleted.
    """
    footers = {path: read_footer(path) for path in part_files(folder / PARTS)}
    sound = {path: entries for path, entries in footers.items() if entries is not None}
    wanted = _wanted_replicates(manifests, [x for entries in sound.values() for x in entries])
    # The newest part comes first, since its copy of a fit is the one that counts. A kill may have
    # left a part beside its smaller copy. The copy comes first, so that it is the one that stays.
    order = sorted(sound, key=lambda path: (-sequence_number(path), _rows(sound[path])))
    deleted = sum(_prune_part(path, sound[path], wanted) for path in order)
    for path in (folder / PARTS).glob("*.damaged"):
        path.unlink()
    return deleted


def _rows(entries: Sequence[Entry]) -> int:
    return sum(entry.length for entry in entries)


def _wanted_replicates(
    manifests: Sequence[Manifest], entries: Sequence[Entry]
) -> dict[str, BoolArray]:
    """For each stored cell, whether each replicate is in use. Position 0 stands for none."""
    stops: dict[str, int] = {}
    for entry in entries:
        _, stop = entry.replicates[-1]
        stops[entry.cell] = max(stops.get(entry.cell, 0), stop)
    wanted = {cell: np.zeros(stop, dtype=np.bool_) for cell, stop in stops.items()}
    for manifest in manifests:
        for scenario in manifest.scenarios:
            # A scenario that is short of its precision may yet need any replicate.
            end = scenario.replicates + 1 if scenario.settled else None
            for cell in wanted.keys() & scenario.cells.values():
                wanted[cell][:end] = True
    return wanted


def _prune_part(path: Path, entries: Sequence[Entry], wanted: Mapping[str, BoolArray]) -> int:
    """Keep a part's wanted fits, which older parts then need not. Returns how many it loses."""
    replicates = [_replicates(entry) for entry in entries]
    keep = [wanted[entry.cell][numbers] for entry, numbers in zip(entries, replicates)]
    lost: dict[str, set[int]] = {}
    for entry, numbers, is_kept in zip(entries, replicates, keep):
        wanted[entry.cell][numbers] = False
        lost.setdefault(entry.cell, set()).update(numbers[~is_kept].tolist())
    if not any(lost.values()):
        return 0

    if any(is_kept.any() for is_kept in keep):
        part = DecodedPart.read(path)
        segments = [
            part.segment(x).where(is_kept) for x, is_kept in zip(entries, keep) if is_kept.any()
        ]
        # The same number keeps its place among the parts. Until the old one goes, they agree.
        write_part(path.parent, sequence_number(path), segments, entries[0].timeout)
    path.unlink()
    return sum(map(len, lost.values()))


def _replicates(entry: Entry) -> IntArray:
    return np.concatenate([np.arange(start, stop) for start, stop in entry.replicates])


def prune_truths(folder: Path, manifests: Sequence[Manifest]) -> int:
    """Delete the truths of other laws. Returns how many were deleted."""
    try:
        stored = json.loads((folder / _TRUTHS).read_bytes())
    except (OSError, ValueError):
        return 0
    laws = {law for manifest in manifests for x in manifest.scenarios for law in x.laws}
    # A truth's name is its law's key, a space, and more. A name with no space is no truth's.
    unused = [name for name in stored if " " in name and name.partition(" ")[0] not in laws]
    for name in unused:
        del stored[name]
    if unused:
        write_whole(folder / _TRUTHS, json.dumps(stored))
    return len(unused)


def prune_criteria(folder: Path, manifests: Sequence[Manifest]) -> int:
    """Delete the results of other criteria and generators. Returns how many were deleted."""
    keys = _in_use([manifest.criterion_keys for manifest in manifests])
    if keys is None:
        return 0
    unused = [path for path in (folder / _CRITERIA).glob("*.json") if path.stem not in keys]
    for path in unused:
        path.unlink()
    return len(unused)


def prune_generators(folder: Path, manifests: Sequence[Manifest]) -> int:
    """Delete the other fitted generators. Returns how many were deleted."""
    checksums = _in_use([manifest.fitted for manifest in manifests])
    if checksums is None:
        return 0
    fitted = [path for path in (folder / GENERATORS).glob("*/") if _KEY.fullmatch(path.name)]
    # A later one may be that of shards which are still planning, and have no manifest yet.
    planned_at = max(x.stat().st_mtime for x in (folder / FILE, folder / PENDING) if x.exists())
    earlier = [path for path in fitted if path.stat().st_mtime <= planned_at]
    unused = [path for path in earlier if _stored_checksum(path) not in checksums]
    for path in unused:
        shutil.rmtree(path)
    return len(unused)


def _in_use(keys_by_manifest: Sequence[list[str] | None]) -> set[str] | None:
    """All of the keys, or None if some manifest does not say which it uses."""
    in_use: set[str] = set()
    for keys in keys_by_manifest:
        if keys is None:
            return None
        in_use.update(keys)
    return in_use


def fitted_checksum(fitted: Fitted) -> str:
    """Identifies a fitted generator by its content, whether it is new or was read back."""
    checksum = hashlib.sha256(json.dumps(fitted.facts).encode())
    for name in sorted(fitted.arrays):
        checksum.update(np.asarray(fitted.arrays[name]).tobytes())
    return checksum.hexdigest()


def _stored_checksum(path: Path) -> str | None:
    try:
        return fitted_checksum(read_fitted(path))
    except InputError:  # It is damaged, and so of use to no study.
        return None
