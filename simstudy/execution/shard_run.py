"""Computing one shard's part of what a results folder lacks.

Any number of shards may be at work on the folder, on machines that share only its disk. So a shard
takes no lock, waits for no other, and deletes nothing. It adds files whose names come from their
content, and replaces only the manifest and the like, of which any shard's version will serve.
"""

from __future__ import annotations

from pathlib import Path

from simstudy.data import BoolArray
from simstudy.execution.criteria import CriteriaKeeper
from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.precision import looks_up_to, raise_replicates
from simstudy.execution.run import Run
from simstudy.execution.shard import Shard
from simstudy.execution.truth_jobs import TruthJobs
from simstudy.execution.truths import ShardTruthKeeper
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plugins.registry import Registry
from simstudy.results.manifest import ScenarioRecord
from simstudy.results.store import MISSING

#: A thousand shards that each wrote a part every two seconds would use up a disk's quota of files.
_LONGEST_FLUSH_SECONDS = 300.0


class ShardRun(Run):
    """Computes one shard's fits, truths and criteria. A plain run gathers them.

    Attributes:
        shard: Which part is its own.
        fits_computed: How many fits it has computed.
    """

    def __init__(
        self, plan: Plan, folder: Path, monitor: Monitor, registry: Registry, shard: Shard
    ) -> None:
        super().__init__(plan, folder, monitor, registry)
        self.shard = shard
        self.fits_computed = 0
        self.store.longest_wait = _LONGEST_FLUSH_SECONDS

    def _set_aside_damaged_parts(self) -> None:
        """That is left to the plain run. Their fits count as missing, and so are computed."""

    def _own_replicates(self, scenario: int, count: int) -> BoolArray:
        return self.shard.replicates(looks_up_to(count, self.plan.precision), scenario)

    def _compute_in_rounds(self, dispatcher: Dispatcher, retry_failed: bool) -> None:
        """It goes on to a further round only where the other shards have finished this one."""
        jobs = TruthJobs(dispatcher, self.monitor)
        truths = ShardTruthKeeper(self.plan, self.store, self.folder, jobs)
        criteria = CriteriaKeeper(self.plan, self.folder, self.monitor)

        def save_manifest() -> None:
            truths.adopt_stored()
            criteria.adopt_stored()
            self.plan.manifest.save(self.folder)

        truths.submit_lacking(self.shard)
        criteria.submit(dispatcher, retry_failed, self.shard)
        while True:
            tasks = self._lacking_tasks(retry_failed)
            # With nothing to do, it must not mark finished results as those of a run under way.
            if tasks or dispatcher.has_jobs:
                save_manifest()
                self._fit(dispatcher, tasks)
                self.fits_computed += sum(task.fits for task in tasks)
                save_manifest()
            ready = self._ready_for_a_look()
            if not ready:
                return
            truths.adopt_stored()
            truths.submit_lacking()
            dispatcher.run()
            raise_replicates(self.plan, self.store, ready)

    def _ready_for_a_look(self) -> list[ScenarioRecord]:
        """The scenarios that may need more replicates, and whose round is all stored."""
        unsettled = [x for x in self.plan.manifest.scenarios if not x.settled]
        if unsettled:
            self.store.refresh()
        return list(filter(self._is_stored, unsettled))

    def _is_stored(self, scenario: ScenarioRecord) -> bool:
        outcomes = (self.store.outcomes(x, scenario.replicates) for x in scenario.cells.values())
        return all(MISSING not in of_cell for of_cell in outcomes)
