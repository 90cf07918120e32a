"""The unit in which fits are dealt out."""

from __future__ import annotations

from typing import NamedTuple

from simstudy.plan.plan import Plan

#: A replicate costs about as much as this many of its rows, whatever its size.
_OVERHEAD_ROWS = 50


class Task(NamedTuple):
    """Some cells of one scenario, on consecutive replicates.

    Attributes:
        scenario: The scenario's position in the plan.
        cells: The cells' keys.
        start: The first replicate. Replicates count from 1.
        stop: One more than the last.
    """

    scenario: int
    cells: tuple[str, ...]
    start: int
    stop: int

    @property
    def replicates(self) -> range:
        """The replicates' numbers."""
        return range(self.start, self.stop)

    @property
    def fits(self) -> int:
        """The number of fits."""
        return (self.stop - self.start) * len(self.cells)

    def work(self, plan: Plan) -> int:
        """A rough measure of the cost: the rows that the fits read."""
        return self.fits * (plan.scenarios[self.scenario].n + _OVERHEAD_ROWS)

    def block_seconds(self, plan: Plan) -> float:
        """The longest time that any of its estimators asks a block to take."""
        cells = plan.scenarios[self.scenario].cells
        return max(cells[cell].estimator.wrapped.block_seconds for cell in self.cells)

    def split(self, count: int) -> tuple[Task, Task]:
        """The first `count` replicates, and the rest, which may be none."""
        middle = min(self.start + count, self.stop)
        return self._replace(stop=middle), self._replace(start=middle)

    def without(self, other: Task) -> list[Task]:
        """The fits of this task that are not among the other's."""
        start = max(self.start, other.start)
        stop = min(self.stop, other.stop)
        if self.scenario != other.scenario or start >= stop:
            return [self]
        other_cells = tuple(cell for cell in self.cells if cell not in other.cells)
        before = self._replace(stop=start)
        beside = Task(self.scenario, other_cells, start, stop)
        after = self._replace(start=stop)
        return [piece for piece in (before, beside, after) if piece.fits]
