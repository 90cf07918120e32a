"""Having the workers compute the truths that are one number for a law."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.jobs import WorkerState
from simstudy.fit.truths import law_truth
from simstudy.monitor import Monitor

#: Most truths take little time, so those of a large grid are computed many to a job.
_MOST_JOBS = 64


class WantedTruth(NamedTuple):
    """A truth to compute.

    Attributes:
        scenario: The position in the plan of a scenario that has the law.
        estimand: The estimand's name.
        tolerance: The standard error to get under. Infinity takes the generator's default.
    """

    scenario: int
    estimand: str
    tolerance: float = math.inf


#: `[truth, standard error]` for each truth that could be computed.
Truths = dict[WantedTruth, list[float]]


@attrs.frozen
class TruthJob:
    """Computes some truths."""

    wanted: Sequence[WantedTruth]

    def run(self, state: WorkerState) -> Truths:
        """Each truth with its standard error."""
        truths = {}
        for wanted in self.wanted:
            generator = state.plan.scenarios[wanted.scenario].generator
            truths[wanted] = law_truth(generator, wanted.estimand, wanted.tolerance)
        return truths


class TruthJobs:
    """Shares truths out among jobs, and gathers their values."""

    def __init__(self, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._dispatcher = dispatcher
        self._monitor = monitor

    def submit(self, wanted: Sequence[WantedTruth], on_done: Callable[[Truths], None]) -> None:
        """Have `on_done` called once, when the last of these truths is in. With none, it is not."""
        if not wanted:
            return
        truths: Truths = {}

        def gather(computed: Truths) -> None:
            truths.update(computed)
            if len(truths) == len(wanted):
                on_done({truth: truths[truth] for truth in wanted})

        size = math.ceil(len(wanted) / _MOST_JOBS)
        for start in range(0, len(wanted), size):
            self._dispatcher.submit(TruthJob(wanted[start : start + size]), gather)
