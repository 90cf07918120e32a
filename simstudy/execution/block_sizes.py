"""How many replicates a worker draws and fits at a time."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.data import Batch
from simstudy.execution.tasks import Task
from simstudy.plan.scenario import ResolvedEstimator, Scenario
from simstudy.plugins.origin import is_built_in
from simstudy.results.segment import Segment

#: A block holds at most this many replicates, rows of data, and numbers.
_MOST_REPLICATES = 1000
_MOST_ROWS = 100_000
_MOST_NUMBERS = 1_000_000
#: It gives at most this many rows of estimates.
_MOST_ESTIMATES = 500_000
#: A block is at most this many times the size of the one before.
_MOST_GROWTH = 32
_LARGEST_FIRST_BLOCK = 32
#: Each block costs a fixed time for each estimand, so one with more than this may take longer ...
_FEW_ESTIMANDS = 300
#: ... by up to this factor.
_MOST_STRETCH = 40


def stretch(segments: Sequence[Segment]) -> float:
    """How many times longer than usual the blocks and jobs that give such rows should be."""
    estimands = len({segment.estimand for segment in segments})
    return min(max(estimands / _FEW_ESTIMANDS, 1), _MOST_STRETCH)


class BlockSizes:
    """Learns, for each task, the size of a block that takes the time wanted and fits in memory."""

    def __init__(self) -> None:
        self._stretches: dict[tuple[int, tuple[str, ...]], float] = {}
        self._learnt: dict[tuple[int, tuple[str, ...]], int] = {}
        #: The n and the size of the last block, by its generator's label and its estimators.
        self._last: dict[tuple[str | ResolvedEstimator, ...], tuple[int, int]] = {}

    def size(self, task: Task, scenario: Scenario) -> int:
        """The number of replicates in this task's next block."""
        return self._learnt.get((task.scenario, task.cells)) or self._first_size(task, scenario)

    def stretch(self, task: Task) -> float:
        """The `stretch` of this task's last block."""
        return self._stretches.get((task.scenario, task.cells), 1)

    def _first_size(self, task: Task, scenario: Scenario) -> int:
        """One replicate, since a factor may have made the fits slow.

        That would cost a large grid dearly, so the same built-ins start from their last block.
        """
        last_n, last_size = self._last.get(_kind(task, scenario), (0, 1))
        with_as_many_rows = last_size * last_n // scenario.n
        return max(1, min(with_as_many_rows, last_size, _LARGEST_FIRST_BLOCK))

    def learn(
        self,
        block: Task,
        scenario: Scenario,
        batches: Sequence[Batch],
        segments: Sequence[Segment],
        time_ratio: float,
    ) -> None:
        """Take note of a block's data and rows, and of the time wanted over the time it took."""
        rows = sum(len(batch) * batch.n for batch in batches)
        numbers = sum(values.size for batch in batches for values in batch.columns.values())
        growth = min(
            _MOST_ROWS / max(rows, 1),
            _MOST_NUMBERS / max(numbers, 1),
            _MOST_ESTIMATES / max(sum(map(len, segments)), 1),
            time_ratio,
            _MOST_GROWTH,
        )
        size = max(1, min(int(len(block.replicates) * growth), _MOST_REPLICATES))
        self._learnt[block.scenario, block.cells] = size
        self._stretches[block.scenario, block.cells] = stretch(segments)
        if scenario_is_built_in(scenario):
            self._last[_kind(block, scenario)] = scenario.n, size


def scenario_is_built_in(scenario: Scenario) -> bool:
    """Whether its generator and all its estimators are built in."""
    estimators = (cell.estimator.plugin for cell in scenario.cells.values())
    return is_built_in(scenario.generator.sampler) and all(map(is_built_in, estimators))


def _kind(task: Task, scenario: Scenario) -> tuple[str | ResolvedEstimator, ...]:
    return scenario.generator.label, *(scenario.cells[cell].estimator for cell in task.cells)
