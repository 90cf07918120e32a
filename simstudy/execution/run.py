"""Computing what a results folder lacks."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from simstudy.data import BoolArray
from simstudy.data.columns import OK
from simstudy.execution.changes import Changes
from simstudy.execution.criteria import CriteriaKeeper
from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.executors import Executor
from simstudy.execution.precision import raise_replicates
from simstudy.execution.progress import Progress
from simstudy.execution.recording import RecordingExecutor
from simstudy.execution.tasks import Task
from simstudy.execution.truth_jobs import TruthJobs
from simstudy.execution.truths import TruthKeeper
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.provenance import SCORES, SETTINGS, Subject
from simstudy.plugins.registry import Registry
from simstudy.results.folder import PARTS
from simstudy.results.parts import load_arrow
from simstudy.results.segment import Segment
from simstudy.results.store import MISSING, Store


class Run:
    """Computes the fits, truths and criteria of a plan that a results folder does not hold.

    Attributes:
        plan: What the study asks for. Its manifest gains the truths and the criteria's results.
        folder: The results folder.
        monitor: Shows progress and warnings.
        store: The folder's fits.
    """

    def __init__(self, plan: Plan, folder: Path, monitor: Monitor, registry: Registry) -> None:
        self.plan = plan
        self.folder = folder
        self.monitor = monitor
        self.store = Store(folder / PARTS, plan.manifest.timeout)
        self._progress = Progress(plan, monitor, registry)
        #: For each cell, how many of its first replicates have had their failures tried again.
        self._retried: dict[str, int] = {}

    def compute(self, executor: Executor, retry_failed: bool = False) -> None:
        """Compute and store what is lacking, and with `retry_failed` also what failed before."""
        self._set_aside_damaged_parts()
        self.plan.provenance.save()
        self._say_what_is_reused(retry_failed)
        recording = RecordingExecutor(executor, self.plan.provenance)
        dispatcher = Dispatcher(self.plan, recording, self._take)
        try:
            self._compute_in_rounds(dispatcher, retry_failed)
        except BaseException:
            with contextlib.suppress(OSError):  # The cause may be a full disk.
                self.store.flush()
            raise

    def _set_aside_damaged_parts(self) -> None:
        for path in self.store.damaged:
            self.monitor.warn(f"{path} is damaged; its rows are computed again")
            path.replace(path.with_suffix(".damaged"))

    def _say_what_is_reused(self, retry_failed: bool) -> None:
        """In a folder that has fits: how many of them serve, and why any others do not."""
        changes = Changes(self.plan.provenance, self.folder)
        if self.store.parts:
            reused, total, incomplete = self._count_reused(retry_failed)
            self.monitor.say(f"Reusing {reused:,} of {total:,} fits.")
            for sentence in changes.sentences(incomplete):
                self.monitor.say(f"  {sentence}")
        changes.save()

    def _count_reused(self, retry_failed: bool) -> tuple[int, int, list[Subject]]:
        """The first round's fits that are stored, all of them, and whose fits are lacking."""
        reused = total = 0
        incomplete = set()
        for position, counts in _replicates_by_cell(self.plan).items():
            scenario = self.plan.scenarios[position]
            for cell, count in counts.items():
                outcomes = self.store.outcomes(cell, count)[self._own_replicates(position, count)]
                stored = np.count_nonzero(outcomes == OK if retry_failed else outcomes != MISSING)
                reused += int(stored)
                total += len(outcomes)
                if stored < len(outcomes):
                    generator = scenario.generator.label
                    incomplete |= {
                        Subject("estimator", scenario.cells[cell].estimator.label),
                        Subject("generator", generator),
                        Subject("truths of", generator),
                        SETTINGS,
                        SCORES,
                    }
        return reused, total, sorted(incomplete)

    def _compute_in_rounds(self, dispatcher: Dispatcher, retry_failed: bool) -> None:
        """There is one round, unless a precision target calls for more replicates."""
        truths = TruthKeeper(
            self.plan, self.store, self.folder, TruthJobs(dispatcher, self.monitor)
        )
        truths.submit_lacking()
        CriteriaKeeper(self.plan, self.folder, self.monitor).submit(dispatcher, retry_failed)
        while True:
            self.plan.manifest.save(self.folder)
            self._fit(dispatcher, self._lacking_tasks(retry_failed))
            truths.submit_lacking()  # The new rows may name estimands that nothing declared.
            dispatcher.run()
            if not raise_replicates(self.plan, self.store, self.plan.manifest.scenarios):
                break
        truths.submit_refinements()
        dispatcher.run()
        self.plan.manifest.save(self.folder)

    def _own_replicates(self, scenario: int, count: int) -> BoolArray:
        """Which of a scenario's replicates 1 to `count` this run answers for, of shape (count,)."""
        return np.ones(count, dtype=np.bool_)

    def _fit(self, dispatcher: Dispatcher, tasks: Sequence[Task]) -> None:
        with self._progress.shown_for(tasks):
            dispatcher.run(tasks)
        self.store.flush()

    def _take(self, segments: Sequence[Segment], fraction_done: float) -> None:
        if segments:
            load_arrow()  # Now, while the workers are busy, and not when they have finished.
        self.store.add(segments)
        self._progress.update(segments, fraction_done)

    def _lacking_tasks(self, retry_failed: bool) -> list[Task]:
        """The fits to compute, in tasks whose cells all lack the same replicates."""
        tasks: list[Task] = []
        for scenario, counts in _replicates_by_cell(self.plan).items():
            lacking = np.zeros((len(counts), max(counts.values())), dtype=bool)
            for row, (cell, count) in zip(lacking, counts.items()):
                row[:count] = self._lacking(cell, count, retry_failed)
                row[:count] &= self._own_replicates(scenario, count)
            tasks += _as_tasks(scenario, list(counts), lacking)
        return tasks

    def _lacking(self, cell: str, count: int, retry_failed: bool) -> BoolArray:
        """Which of a cell's replicates 1 to `count` are to be fitted, of shape (count,)."""
        outcomes = self.store.outcomes(cell, count)
        lacking: BoolArray = outcomes == MISSING
        if retry_failed:
            # A failure is tried again once in a run, and not in each round.
            first = self._retried.get(cell, 0)
            lacking[first:] = outcomes[first:] != OK
            self._retried[cell] = count
        return lacking


def _replicates_by_cell(plan: Plan) -> Mapping[int, Mapping[str, int]]:
    """The number of replicates that each cell needs, by the position of its scenario.

    Points of the grid may share a cell, and so may scenarios that differ only in their truths.
    Such a cell stands once, under the first scenario that has it, with the largest number.
    """
    by_scenario: dict[int, dict[str, int]] = {}
    first_scenario: dict[str, int] = {}
    for position, record in zip(plan.scenario_of, plan.manifest.scenarios):
        for cell in record.cells.values():
            counts = by_scenario.setdefault(first_scenario.setdefault(cell, position), {})
            counts[cell] = max(counts.get(cell, 0), record.replicates)
    return by_scenario


def _as_tasks(scenario: int, cells: Sequence[str], lacking: BoolArray) -> Iterator[Task]:
    """Cut `lacking`, of shape (cells, replicates), wherever the set of lacking cells changes."""
    changes = np.flatnonzero((lacking[:, 1:] != lacking[:, :-1]).any(axis=0)) + 1
    for start, stop in itertools.pairwise([0, *changes.tolist(), lacking.shape[1]]):
        if wanted := tuple(itertools.compress(cells, lacking[:, start])):
            yield Task(scenario, wanted, start + 1, stop + 1)
