"""How many replicates a worker draws and fits at a time."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.data import Batch
from simstudy.execution.tasks import Task
from simstudy.plan.scenario import Scenario

#: A block holds at most this many replicates, rows of data, and numbers.
_MOST_REPLICATES = 1000
_MOST_ROWS = 100_000
_MOST_NUMBERS = 1_000_000
#: A block is at most this many times the size of the one before.
_MOST_GROWTH = 32
_LARGEST_FIRST_BLOCK = 32


class BlockSizes:
    """Learns, for each task, the size of a block that takes `seconds` and stays small in memory."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._learnt: dict[tuple[int, tuple[str, ...]], int] = {}
        self._last_scenario: Scenario | None = None
        self._last_size = 1

    def size(self, task: Task, scenario: Scenario) -> int:
        """The number of replicates in this task's next block."""
        return self._learnt.get((task.scenario, task.cells)) or self._first_size(scenario)

    def _first_size(self, scenario: Scenario) -> int:
        """A guess from the last block, and a small one, since a factor may make this one slow."""
        last = self._last_scenario
        if last is None or last.generator.label != scenario.generator.label:
            return 1
        with_as_many_rows = self._last_size * last.n // scenario.n
        return max(1, min(with_as_many_rows, self._last_size, _LARGEST_FIRST_BLOCK))

    def learn(
        self, block: Task, scenario: Scenario, batches: Sequence[Batch], seconds: float
    ) -> None:
        """Take note of a block's data, and of the time that it took."""
        rows = sum(len(batch) * batch.n for batch in batches)
        numbers = sum(values.size for batch in batches for values in batch.columns.values())
        growth = min(
            _MOST_ROWS / max(rows, 1),
            _MOST_NUMBERS / max(numbers, 1),
            self._seconds / seconds,
            _MOST_GROWTH,
        )
        size = max(1, min(int(len(block.replicates) * growth), _MOST_REPLICATES))
        self._learnt[block.scenario, block.cells] = size
        self._last_scenario = scenario
        self._last_size = size
