"""Refusing a user's generator that gives every replicate the same data."""

from __future__ import annotations

from collections.abc import Iterable

import attrs
import numpy as np

from simstudy.data import Batch, FloatArray
from simstudy.errors import InputError
from simstudy.execution.jobs import WorkerState
from simstudy.execution.tasks import Task
from simstudy.plan.plan import Plan
from simstudy.plugins.origin import is_built_in

#: An honest generator may repeat a data set by chance, but not on so many replicates in a row.
_REPLICATES = 50
#: A column with this many distinct values that are not whole numbers counts as continuous.
_DISTINCT_FRACTIONS = 3


@attrs.frozen
class RepeatJob:
    """Raises `InputError` if the scenario at this position repeats a continuous data set.

    It stops at the first data set that differs, so an honest generator is drawn from four times.
    """

    scenario: int

    def run(self, state: WorkerState) -> None:
        """Draw the scenario's first replicates, one by one."""
        scenario = state.plan.scenarios[self.scenario]
        state.watchdog.mark(self)
        self._require_same_again(state)
        first, count = None, 0
        for replicate in range(1, _REPLICATES + 1):
            with state.watchdog.limit(state.plan.settings.timeout):
                drawn = [data for data in scenario.draw([replicate]) if isinstance(data, Batch)]
            for batch in drawn:
                if first is None:
                    first = batch
                if not _is_same(batch, first) or not _should_vary(batch):
                    return
                count += 1
        if count > _REPLICATES / 2:
            with scenario.generator.blame():
                raise InputError(
                    f"its first {count} replicates have the very same data, so it must be seeding "
                    "itself; remove the seed, and draw from the random numbers that it is given"
                )

    def _require_same_again(self, state: WorkerState) -> None:
        """A module's own random numbers start again in each worker, so that data sets repeat."""
        scenario = state.plan.scenarios[self.scenario]
        draws = []
        for _ in range(2):
            with state.watchdog.limit(state.plan.settings.timeout):
                draws += [data for data in scenario.draw([1]) if isinstance(data, Batch)]
        if len(draws) == 2 and _should_vary(draws[0]) and not _is_close(*draws):
            with scenario.generator.blame():
                raise InputError(
                    "it gives other data each time for the same replicate, so it must have random "
                    "numbers of its own, which each worker and each resumed run may repeat; draw "
                    "from the random numbers that it is given"
                )


def scenarios_to_check(plan: Plan, tasks: Iterable[Task]) -> list[int]:
    """For each law of a user's generator among the tasks, the position of its last scenario."""
    counts = {
        position: record.replicates
        for position, record in zip(plan.scenario_of, plan.manifest.scenarios)
    }
    by_law = {}
    for task in tasks:
        generator = plan.scenarios[task.scenario].generator
        # A generator with a limited number of replicates reads them, and draws none.
        is_drawn = generator.sampler.replicates is None and counts[task.scenario] > 1
        if is_drawn and not is_built_in(generator.sampler):
            by_law[generator.key] = task.scenario
    return list(by_law.values())


def _is_same(batch: Batch, other: Batch) -> bool:
    if batch.schema.columns != other.schema.columns:
        return False
    return all(np.array_equal(batch[name], other[name], equal_nan=True) for name in batch.columns)


def _is_close(batch: Batch, other: Batch) -> bool:
    """Threads may add in another order each time, so rounding is no difference."""
    if batch.shape != other.shape or batch.schema.columns != other.schema.columns:
        return False
    return all(np.allclose(batch[name], other[name], equal_nan=True) for name in batch.columns)


def _should_vary(batch: Batch) -> bool:
    """Whether chance cannot explain its repeats, as it can for a fixed design with no event."""
    if "outcome" in batch.schema.roles and len(np.unique(batch.outcome)) == 1:
        return False
    return any(map(_is_continuous, batch.columns.values()))


def _is_continuous(values: FloatArray) -> bool:
    fractions = values[np.isfinite(values) & (values != np.round(values))]
    return len(np.unique(fractions)) >= _DISTINCT_FRACTIONS
