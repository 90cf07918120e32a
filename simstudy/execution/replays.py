"""Fitting a stored replicate again, before the other fits of a user's plugin are reused.

No key sees all that a plugin depends on, such as a database or a compiled library.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np

from simstudy.data.columns import ERROR, OK
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import WorkerState
from simstudy.execution.recording import RecordingExecutor
from simstudy.execution.tasks import Task
from simstudy.fit.fitter import Fitter
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.provenance import SCORES, Subject
from simstudy.plan.scenario import Cell
from simstudy.processes.watchdog import WorkerExit
from simstudy.results.folder import PARTS
from simstudy.results.segment import Segment
from simstudy.results.store import Store

#: One fit's numbers, by estimand and column.
Fit = dict[tuple[str, str], float]

#: A fit on its own and the same fit in a block agree to rounding.
_RELATIVE_TOLERANCE = 1e-8
_ABSOLUTE_TOLERANCE = 1e-12
#: Each label is replayed once. Its other settings are too, until the replays would take this long.
_SPARE_SECONDS = 2.0
#: What a replay costs besides its fit.
_OVERHEAD_SECONDS = 0.02
#: Replays that will take longer than this are announced.
_NOTICEABLE_SECONDS = 5.0


@attrs.frozen
class _Replay:
    """A job that repeats one stored fit. If the numbers differ, it repeats it once more."""

    scenario: int
    cell: str
    replicate: int
    stored: Fit
    seconds: float

    def run(self, state: WorkerState) -> list[Fit]:
        first = self._fit(state)
        return [first, self._fit(state)] if _differences(first, self.stored) else [first]

    def _fit(self, state: WorkerState) -> Fit:
        settings, scenario = state.plan.settings, state.plan.scenarios[self.scenario]
        state.watchdog.mark(Task(self.scenario, (self.cell,), self.replicate, self.replicate + 1))
        with state.watchdog.limit(settings.timeout):
            (data,) = scenario.draw([self.replicate])
        with state.watchdog.limit(settings.timeout):
            rows = Fitter(settings, scenario.generator).rows(scenario.cells[self.cell], data)
        state.watchdog.mark(None)
        return _as_fit(rows, self.replicate)


def confirm_stored_fits(
    plan: Plan, folder: Path, monitor: Monitor, start_executor: Callable[[Plan], Executor]
) -> bool:
    """Whether the user's plugins still give the numbers that a results folder holds.

    If one does not, its keys are retired, and the study must be planned again for new ones.
    """
    provenance = plan.provenance
    if not any(keyed.is_users for keyed in provenance.keyed.values()):
        return True
    checker = _Checker(plan, Store(folder / PARTS, plan.manifest.timeout), monitor)
    replays = checker.chosen()
    if not replays:
        return True
    with contextlib.closing(RecordingExecutor(start_executor(plan), provenance)) as executor:
        stale = checker.stale_subjects(replays, executor)
    for subject in stale:
        provenance.retire(subject)
    return not stale


class _Checker:
    """Chooses the fits to replay, and tells whose they are if they come out otherwise."""

    def __init__(self, plan: Plan, store: Store, monitor: Monitor) -> None:
        self._plan = plan
        self._provenance = plan.provenance
        self._store = store
        self._monitor = monitor

    def stale_subjects(self, replays: Sequence[_Replay], executor: Executor) -> set[Subject]:
        """The plugins that no longer give their stored numbers."""
        if sum(replay.seconds for replay in replays) > _NOTICEABLE_SECONDS:
            self._monitor.say("Fitting a stored replicate of each of your plugins, to check it.")
        futures = [executor.submit(replay) for replay in replays]
        changed_columns = [
            self._changed_columns(replay, future.result())
            for replay, future in zip(replays, futures)
        ]
        return self._blamed(replays, changed_columns)

    def chosen(self) -> list[_Replay]:
        """A replay for each plugin that needs one, in the smallest scenario that has its fits."""
        replays = []
        checked_labels: set[tuple[str, ...]] = set()
        checked_keys: set[tuple[str, ...]] = set()
        spare_seconds = _SPARE_SECONDS
        for position, cell, count in self._cells():
            labels, keys = self._checked_by(position, cell)
            is_required = not labels <= checked_labels
            if keys <= checked_keys or (not is_required and spare_seconds <= 0):
                continue
            replay = self._replay(position, cell, count)
            if replay is None or (not is_required and replay.seconds > spare_seconds):
                continue
            replays.append(replay)
            checked_labels |= labels
            checked_keys |= keys
            spare_seconds -= replay.seconds + _OVERHEAD_SECONDS
        return replays

    def _cells(self) -> Iterator[tuple[int, Cell, int]]:
        """Each cell, with its scenario's position and number of replicates, from the smallest n."""
        records = zip(self._plan.scenario_of, self._plan.manifest.scenarios)
        for position, record in sorted(records, key=lambda pair: pair[1].n or 0):
            for key in record.cells.values():
                yield position, self._plan.scenarios[position].cells[key], record.replicates

    def _checked_by(
        self, position: int, cell: Cell
    ) -> tuple[set[tuple[str, ...]], set[tuple[str, ...]]]:
        """The user's plugins that a replay of this cell checks: by their labels, and their keys."""
        generator, estimator = self._plan.scenarios[position].generator, cell.estimator
        labels: set[tuple[str, ...]] = set()
        keys: set[tuple[str, ...]] = set()
        # A score sees only the estimators that give it something, so each of them is replayed.
        if self._provenance.keyed[estimator.key].is_users or self._provenance.has_users_code(
            SCORES
        ):
            labels.add((estimator.label,))
            keys.add((estimator.key,))
        # An estimator may ignore the column that changed, so a generator is tried with each.
        if self._provenance.has_users_code(Subject("generator", generator.label)):
            labels.add((generator.label, estimator.label))
            keys.add((generator.key, estimator.label))
        return labels, keys

    def _replay(self, position: int, cell: Cell, count: int) -> _Replay | None:
        """The replay of a cell's first success, or else its first error. A crash is let be."""
        outcomes = self._store.outcomes(cell.key, count)
        stored = [*np.flatnonzero(outcomes == OK)[:1], *np.flatnonzero(outcomes == ERROR)[:1]]
        if not stored:
            return None
        replicate = int(stored[0]) + 1
        segments = self._store.read(cell.key, replicate)
        rows = [segment.where(segment.replicate == replicate) for segment in segments]
        if any(status not in (OK, ERROR) for row in rows for status in row.status):
            return None
        seconds = max(np.nansum(row.numbers.get("seconds", 0.0)) for row in rows)
        return _Replay(position, cell.key, replicate, _as_fit(rows, replicate), float(seconds))

    def _changed_columns(self, replay: _Replay, fits: Sequence[Fit] | WorkerExit) -> set[str]:
        """The columns in which the replays agree with each other, and not with the stored fit."""
        scenario = self._plan.scenarios[replay.scenario]
        label = scenario.cells[replay.cell].estimator.label
        place = f'estimator "{label}" on generator "{scenario.generator.label}"'
        if isinstance(fits, WorkerExit):
            if not fits.timed_out:
                return {"status"}
            self._monitor.warn(f"{place} timed out, so its stored fits are reused unchecked")
            return set()
        varying = _differences(fits[0], fits[-1])
        if varying & {"estimate", "status"}:
            self._monitor.warn(
                f"{place} gives other numbers each time on the same replicate, so its stored fits "
                "are reused unchecked; draw random numbers from `rng` or `data.rng` alone"
            )
            return set()
        return _differences(fits[0], replay.stored) - varying

    def _blamed(self, replays: Sequence[_Replay], changes: Sequence[set[str]]) -> set[Subject]:
        """Whose change would explain these changed columns."""
        blamed = set()
        by_generator: dict[Subject, list[bool]] = defaultdict(list)
        for replay, columns in zip(replays, changes):
            scenario = self._plan.scenarios[replay.scenario]
            generator = Subject("generator", scenario.generator.label)
            estimator = scenario.cells[replay.cell].estimator
            by_generator[generator].append(bool(columns))
            if not columns:
                continue
            only_scores = columns <= self._plan.settings.scores.keys()
            if only_scores and self._provenance.has_users_code(SCORES):
                blamed.add(SCORES)
                continue
            is_users = self._provenance.keyed[estimator.key].is_users
            if is_users:
                blamed.add(Subject("estimator", estimator.label))
            if not is_users or columns & {"truth", "truth_se"}:
                blamed.add(generator)
        blamed |= {generator for generator, has_changed in by_generator.items() if all(has_changed)}
        return set(filter(self._provenance.has_users_code, blamed))


def _as_fit(segments: Sequence[Segment], replicate: int) -> Fit:
    """A replicate's numbers, but for its time. A column that only others have is NaN in it."""
    return {
        (segment.estimand, column): float(value)
        for segment in segments
        for column, values in segment.numbers.items()
        for value in values[segment.replicate == replicate]
        if column != "seconds" and not np.isnan(value)
    }


def _differences(first: Fit, second: Fit) -> set[str]:
    """The columns in which two fits differ."""
    columns = set()
    for estimand, column in first.keys() | second.keys():
        one, other = (fit.get((estimand, column), np.nan) for fit in (first, second))
        if not np.isclose(one, other, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE):
            columns.add(column)
    return columns
