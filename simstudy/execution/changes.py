"""Saying what has changed since a folder's last run, and so why fits are computed again."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from simstudy.plan.provenance import Provenance, Subject
from simstudy.plugins.keys.built_in import engine
from simstudy.plugins.keys.inputs import Input
from simstudy.results.folder import STORE
from simstudy.tables.atomic import write_whole

_LAST_RUN = STORE / "last_run.json"
_KEYS = "keys"
#: The entry for what every key holds.
_STUDY = "study"

#: The hashes of a subject's keys, and of each thing that they hold, under its name in messages.
_Ingredients = dict[str, list[str]]


class Changes:
    """Compares this run's plugins with those of the folder's last run."""

    def __init__(self, provenance: Provenance, folder: Path) -> None:
        self._provenance = provenance
        self._path = folder / _LAST_RUN
        self._now = {str(subject): self._ingredients(subject) for subject in provenance.subjects}
        self._now[_STUDY] = {
            "the seed": [str(provenance.seed)],
            "the version of simstudy, NumPy or SciPy": [engine()],
        }
        try:
            self._before: dict[str, _Ingredients] = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            self._before = {}

    def save(self) -> None:
        """Make this run the last."""
        if self._now != self._before:
            write_whole(self._path, json.dumps(self._now))

    def sentences(self, subjects: Collection[Subject]) -> list[str]:
        """Why the earlier fits of these subjects are not used, in a folder that has fits."""
        if not subjects:
            return []
        if not self._before:
            return ["refitting all: another version of simstudy made the stored fits"]
        if changed := list(self._changed(_STUDY)):
            return [f"refitting all: {' and '.join(changed)} changed"]
        by_reason = defaultdict(list)
        for subject in subjects:
            if reason := self._reason(subject):
                by_reason[reason].append(str(subject))
        return [f"refitting for {', '.join(names)}: {why}" for why, names in by_reason.items()]

    def _reason(self, subject: Subject) -> str | None:
        """None unless a new key has replaced an old one. To add a level replaces nothing."""
        keys = self._provenance.subjects.get(subject, set())
        earlier_keys = set(self._before.get(str(subject), {}).get(_KEYS, []))
        if earlier_keys <= keys or keys <= earlier_keys:
            return None
        for key in sorted(keys):
            for earlier_key, reason in self._provenance.keyed[key].passed_over.items():
                if earlier_key in earlier_keys:
                    return reason
        changed = [name for name in self._changed(str(subject)) if name != _KEYS]
        return f"{' and '.join(changed) or 'an option or an input'} changed"

    def _changed(self, entry: str) -> Iterator[str]:
        before = self._before[entry]
        for name, hashes in self._now[entry].items():
            if before.get(name, hashes) != hashes:
                yield name

    def _ingredients(self, subject: Subject) -> _Ingredients:
        keys = self._provenance.subjects[subject]
        hashes: dict[str, set[str]] = defaultdict(set, {_KEYS: keys})
        for key in keys:
            fingerprint = self._provenance.keyed[key].fingerprint
            hashes["the code (or a value that it uses)"] |= fingerprint.code
            hashes["the data"] |= fingerprint.tables
            for file, state in fingerprint.files.items():
                hashes[self._provenance.log.shown(Input("file", str(file)))].add(state)
        return {name: sorted(values) for name, values in hashes.items()}
