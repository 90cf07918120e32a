"""The truths that are one number for a law: computed once, kept apart from the fits."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.execution.shard import WHOLE, Shard
from simstudy.execution.truth_jobs import TruthJobs, Truths, WantedTruth
from simstudy.interfaces.metric import mean_of
from simstudy.plan.plan import Plan
from simstudy.plugins.keys.hashes import digest
from simstudy.results.cells import cell_segments, successful
from simstudy.results.derive import rows_key
from simstudy.results.folder import STORE
from simstudy.results.manifest import ScenarioRecord
from simstudy.results.store import Store
from simstudy.tables.atomic import write_whole

#: A truth's standard error should be this many times smaller than that of any bias.
_PRECISION_RATIO = 10
#: Estimates that vary by less than this fraction of their size differ only by rounding.
_ROUNDING = 1e-12
#: The file's entry for the refinements: the key of the rows, and then what they call for.
_REFINED = "refined"
#: Shards would overwrite each other's entries in the one file, so each adds files of its own here.
_FROM_SHARDS = STORE / "truths"


class TruthKeeper:
    """Fills in `manifest.truths`, from its own file in the results folder or by jobs."""

    def __init__(self, plan: Plan, store: Store, folder: Path, jobs: TruthJobs) -> None:
        self._plan = plan
        self._manifest = plan.manifest
        self._store = store
        self._folder = folder
        self._jobs = jobs
        self._path = folder / STORE / "truths.json"
        self._stored = _entries_in(self._path)
        self._shards_files: set[Path] = set()
        self._read_shards_files()

    def _read_shards_files(self) -> None:
        for path in sorted(set((self._folder / _FROM_SHARDS).glob("*.json")) - self._shards_files):
            self._stored = _entries_in(path) | self._stored
            self._shards_files.add(path)

    def submit_lacking(self, shard: Shard = WHOLE) -> None:
        """Get the truth of every estimand that is asked for, declared, or among the rows."""
        self._submit(self._lacking(shard))

    def _lacking(self, shard: Shard) -> Iterable[WantedTruth]:
        """Those that the manifest lacks, of the laws that fall to this shard."""
        lacking = {}
        law_positions: dict[str, int] = {}
        for position, scenario in enumerate(self._plan.scenarios):
            key = scenario.generator.truth_key
            if not shard.has_turn(law_positions.setdefault(key, len(law_positions))):
                continue
            in_rows = [
                entry.estimand for cell in scenario.cells for entry in self._store.entries(cell)
            ]
            for estimand in scenario.law_truths(in_rows):
                for simulator in range(len(scenario.generator.simulators)):
                    wanted = WantedTruth(position, estimand, simulator=simulator)
                    law = self._truth_key(wanted)
                    if estimand not in self._manifest.truths.get(law, {}):
                        lacking[law, estimand] = wanted
        return lacking.values()

    def submit_refinements(self) -> None:
        """Get more precise values of the truths whose error is not small beside a bias's."""
        # Finding them reads every row, so a finished study remembers the answer.
        rows = rows_key(self._manifest, self._store)
        if self._stored.get(_REFINED, [None])[0] != rows:
            self._stored[_REFINED] = [rows, *self._too_rough()]
            self._write()
        self._submit(WantedTruth(*fields) for fields in self._stored[_REFINED][1:])

    def _too_rough(self) -> Iterable[WantedTruth]:
        """Each truth that needs refining, with the smallest tolerance that any cell calls for."""
        strictest: dict[tuple[str, str], WantedTruth] = {}
        for position, record in zip(self._plan.scenario_of, self._manifest.scenarios):
            for estimand, tolerance in self._tolerances(record):
                for simulator, law in enumerate(record.laws):
                    key = law, estimand
                    if key not in strictest or tolerance < strictest[key].tolerance:
                        strictest[key] = WantedTruth(position, estimand, tolerance, simulator)
        return strictest.values()

    def _tolerances(self, record: ScenarioRecord) -> Iterator[tuple[str, float]]:
        """Each estimand whose truth is too rough for an estimator here, and the error it needs."""
        truth_se: dict[str, float] = {}
        for law in record.laws:
            for estimand, (_, se) in self._manifest.truths.get(law, {}).items():
                if se > truth_se.get(estimand, 0):
                    truth_se[estimand] = se
        if not truth_se:
            return
        for estimator in record.cells:
            segments = cell_segments(self._store, self._manifest, record, estimator)
            for estimand, segment in segments.items():
                estimates = successful(segment, self._manifest.alpha).estimate
                if len(estimates) < 2:
                    continue
                needed = mean_of(estimates).mcse / _PRECISION_RATIO
                if _ROUNDING * np.abs(estimates).max() < needed < truth_se.get(estimand, 0):
                    # A power of two, so that a few more rows find the same stored value.
                    yield estimand, 2.0 ** math.floor(math.log2(needed))

    def _submit(self, truths: Iterable[WantedTruth]) -> None:
        to_compute = []
        for wanted in truths:
            if value := self._stored.get(self._entry(wanted)):
                self._adopt(wanted, value)
            else:
                to_compute.append(wanted)
        self._jobs.submit(to_compute, self._keep)

    def _keep(self, truths: Truths) -> None:
        for wanted, value in truths.items():
            self._stored[self._entry(wanted)] = value
            self._adopt(wanted, value)
        self._store_new({self._entry(wanted): value for wanted, value in truths.items()})
        self._manifest.save(self._folder)

    def _store_new(self, entries: dict[str, list[float]]) -> None:
        self._write()

    def _adopt(self, wanted: WantedTruth, value: list[float]) -> None:
        self._manifest.truths.setdefault(self._truth_key(wanted), {})[wanted.estimand] = value

    def _truth_key(self, wanted: WantedTruth) -> str:
        return wanted.generator(self._plan).truth_key

    def _entry(self, wanted: WantedTruth) -> str:
        """The name under which the file holds a truth."""
        return f"{self._truth_key(wanted)} {wanted.estimand} {wanted.tolerance}"

    def _write(self) -> None:
        write_whole(self._path, json.dumps(self._stored))
        while self._shards_files:
            self._shards_files.pop().unlink(missing_ok=True)


class ShardTruthKeeper(TruthKeeper):
    """A `TruthKeeper` that only adds files, for a plain run to gather."""

    def adopt_stored(self) -> None:
        """Fill in the truths that other shards have stored since."""
        self._read_shards_files()
        for wanted in self._lacking(WHOLE):
            if value := self._stored.get(self._entry(wanted)):
                self._adopt(wanted, value)

    def _store_new(self, entries: dict[str, list[float]]) -> None:
        text = json.dumps(entries)
        write_whole(self._folder / _FROM_SHARDS / f"{digest(text)}.json", text)
        self.adopt_stored()  # The manifest, which is saved next, replaces the other shards'.


def _entries_in(path: Path) -> dict[str, list[Any]]:
    """A file's truths by name. One that is gone or damaged has none, and they are computed."""
    try:
        entries: dict[str, list[Any]] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return entries
