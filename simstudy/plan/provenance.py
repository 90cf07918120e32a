"""The key under which a plugin's results are stored.

A plugin's options and code give a first key. What the plugin reads as it runs is known only
afterwards, and is logged under that key. If any of it has changed since, the plugin moves on to
the next key of a fixed sequence, and so on until it finds one whose inputs are as they are now.
To undo an edit therefore brings the earlier results back.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import attrs

from simstudy.errors import InputError
from simstudy.plugins.content import Fingerprint, Fingerprints
from simstudy.plugins.keys.built_in import engine
from simstudy.plugins.keys.hashes import digest
from simstudy.plugins.keys.inputs import ABSENT, Input
from simstudy.plugins.keys.libraries import distributions_of
from simstudy.plugins.keys.reach import Name, Reach
from simstudy.plugins.keys.recorder import Reads, Recorder
from simstudy.results.input_log import InputLog


class Subject(NamedTuple):
    """The part of a study that a key is for, such as an estimator, with its label."""

    kind: str
    label: str = ""

    def __str__(self) -> str:
        return f'{self.kind} "{self.label}"' if self.label else self.kind


SETTINGS = Subject("level and test")
SCORES = Subject("scores")


@attrs.frozen
class Keyed:
    """A plugin that has been given a key.

    Attributes:
        fingerprint: Its options and its code.
        passed_over: The earlier keys of its sequence, each with why it could not be used.
    """

    fingerprint: Fingerprint
    passed_over: dict[str, str]

    @property
    def is_users(self) -> bool:
        """Whether it runs any code that is neither built in nor a library's."""
        return bool(self.fingerprint.reach.functions) or self.fingerprint.is_foreign


class Provenance:
    """Gives the plugins of one run their keys, and logs what they read.

    Attributes:
        seed: The study's seed.
        log: The inputs of this run's keys, and of earlier runs'.
        keyed: The plugins, by key.
        subjects: The keys of each part of the study.
        reach: All that the plugins' code reaches.
    """

    def __init__(
        self, fingerprints: Fingerprints | None = None, seed: int = 0, folder: Path | None = None
    ) -> None:
        self._fingerprints = fingerprints or Fingerprints(set())
        self.seed = seed
        self.log = InputLog(folder, self._fingerprints.folder)
        self.keyed: dict[str, Keyed] = {}
        self.subjects: dict[Subject, set[str]] = defaultdict(set)
        self.reach = Reach()
        self._folder = folder
        self._with_users_code: set[Subject] = set()
        self._began = time.time()
        self._recorder = Recorder(self.reach.functions, Path.cwd())
        self._keys_by_function: dict[Name, list[str]] = defaultdict(list)
        #: The files that must stay as they are until the run ends, with their states.
        self._pinned: dict[Input, str] = {}
        self._imported_by_workers: set[str] = set()

    def __reduce__(self) -> tuple[type[Provenance], tuple[()]]:
        return Provenance, ()  # It serves the main process alone.

    def key(self, subject: Subject, plugin: object) -> str:
        """The key of a plugin's results, given all that is known to go into them."""
        fingerprint = self._fingerprints.of(plugin)
        key = digest(self.seed, fingerprint.key, engine())
        passed_over = {}
        while key not in self.keyed and (reason := self._objection(key)):
            passed_over[key] = reason
            key = digest(key)
        if key not in self.keyed:
            self._add(key, Keyed(fingerprint, passed_over))
        self.subjects[subject].add(key)
        if self.keyed[key].is_users:
            self._with_users_code.add(subject)
        return key

    def has_users_code(self, subject: Subject) -> bool:
        """Whether a subject runs a user's code, at any level of the factors."""
        return subject in self._with_users_code

    def retire(self, subject: Subject) -> None:
        """Distrust, from the next plan on, all that a subject's own code has computed."""
        for key in self.subjects[subject]:
            if self.keyed[key].is_users:
                self.log.retire(key)
        self.log.save()

    def recording(self) -> AbstractContextManager[None]:
        """Record what generators read inside this block, as this process prepares them."""
        return self._recorder.on()

    def save(self) -> None:
        """Log what this process has read so far."""
        reads = self._recorder.take()
        for subject, keys in self.subjects.items():
            if subject.kind == "generator":
                self._log_libraries(keys, reads.imported)
        self._log_reads(reads)

    def take(self, reads: Reads) -> None:
        """Log what a job read. Raises `InputError` if an input has changed under it."""
        if not reads.imported <= self._imported_by_workers:
            self._imported_by_workers |= reads.imported
            self._log_libraries(set(self.keyed), reads.imported)
        self._log_reads(reads)

    def release(self, paths: Collection[Path]) -> None:
        """Let these files and folders change during the run, since workers have copies of them."""
        self._require_pinned_unchanged()
        self._pinned = {
            read: state
            for read, state in self._pinned.items()
            if not any(map(Path(read.name).is_relative_to, paths))
        }

    def _objection(self, key: str) -> str | None:
        """Why the results under a key cannot be used, or None if they can."""
        if key in self.log.retired:
            return "a replicate that was fitted again gave other numbers"
        for read, state in self.log.states.get(key, {}).items():
            if read.state() != state:
                return f"{self.log.shown(read)} changed"
        return None

    def _add(self, key: str, keyed: Keyed) -> None:
        self.keyed[key] = keyed
        self.reach.add(keyed.fingerprint.reach)
        for function in keyed.fingerprint.reach.functions:
            self._keys_by_function[function].append(key)
        for file, state in keyed.fingerprint.files.items():
            is_in_results = self._folder and file.is_relative_to(self._folder.absolute())
            if not is_in_results:
                self._pinned[Input("file", str(file))] = state
        for read, state in self.log.states.get(key, {}).items():
            self._pin(read, state)

    def _pin(self, read: Input, state: str) -> None:
        if read.is_on_disk and state != ABSENT:
            self._pinned.setdefault(read, state)

    def _log_libraries(self, keys: set[str], imported: set[str]) -> None:
        """Of the libraries that a plugin may import, only those that were imported count."""
        for key in keys:
            for library, modules in self.keyed[key].fingerprint.reach.libraries.items():
                if modules & imported:
                    read = Input("library", library)
                    self.log.record(key, read, read.state())

    def _log_reads(self, reads: Reads) -> None:
        if reads.written:
            self._pinned = {
                read: state
                for read, state in self._pinned.items()
                if Path(read.name).absolute() not in reads.written
            }
        for function, states in reads.by_function.items():
            for read, state in states.items():
                self._require_unchanged(read, state)
                for key in self._keys_by_function[function]:
                    self._log_read(key, read, state)
        self._require_pinned_unchanged()
        self.log.save()

    def _log_read(self, key: str, read: Input, state: str | None) -> None:
        if read.kind == "library":
            for library in distributions_of(read.name):
                installed = Input("library", library)
                self.log.record(key, installed, installed.state())
        elif state is None:
            self.log.record(key, read, read.state())
        elif self._was_there_before(read, state):
            self.log.record(key, read, state)
            self._pin(read, state)

    def _was_there_before(self, read: Input, state: str) -> bool:
        """Whether a file is as it was before the run. If not, it is the plugin's scratch file."""
        with suppress(OSError, ValueError):
            return not self._began < Path(read.name).stat().st_mtime <= time.time()
        return state == ABSENT

    def _require_pinned_unchanged(self) -> None:
        for read in self._pinned:
            self._require_unchanged(read, read.state())

    def _require_unchanged(self, read: Input, state: str | None) -> None:
        if self._pinned.get(read, state) != state:
            raise InputError(
                f"{self.log.shown(read)} changed during the run, which has stopped so that old and "
                "new results are not mixed; run the study again"
            )
