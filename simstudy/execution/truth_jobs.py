"""Having the workers compute the truths that are one number for a law."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from simstudy.errors import ImpossibleDrawError, InputError
from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.jobs import WorkerState
from simstudy.fit.truths import law_truth
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import ResolvedEstimator, ResolvedGenerator
from simstudy.plugins.origin import is_built_in
from simstudy.processes.watchdog import WorkerExit

#: Most truths take little time, so those of a large grid are computed many to a job.
_MOST_JOBS = 64


class WantedTruth(NamedTuple):
    """A truth to compute.

    Attributes:
        scenario: The position in the plan of a scenario that has the law.
        estimand: The estimand's name.
        tolerance: The standard error to get under. Infinity takes the generator's default.
        simulator: Which of the generator's simulators, from 0.
    """

    scenario: int
    estimand: str
    tolerance: float = math.inf
    simulator: int = 0

    def generator(self, plan: Plan) -> ResolvedGenerator:
        """The simulator whose truth it is."""
        return plan.scenarios[self.scenario].generator.simulators[self.simulator]


#: `[truth, standard error]` for each truth that could be computed.
Truths = dict[WantedTruth, list[float]]


@attrs.frozen
class TruthJob:
    """Computes some truths."""

    wanted: Sequence[WantedTruth]

    def run(self, state: WorkerState) -> tuple[Truths, dict[WantedTruth, str]]:
        """The truths that could be computed, and the cause for each of the others."""
        truths, failures = {}, {}
        for wanted in self.wanted:
            generator = wanted.generator(state.plan)
            state.watchdog.mark(wanted)
            timeout = None if _is_built_in(generator, wanted) else state.plan.settings.timeout
            try:
                with state.watchdog.limit(timeout):
                    truths[wanted] = law_truth(generator, wanted.estimand, wanted.tolerance)
            except InputError as error:
                # A truth's large sample meets draws that are too rare to spoil many replicates.
                if wanted.tolerance == math.inf and not isinstance(error, ImpossibleDrawError):
                    raise
                failures[wanted] = error.cause
            except (Exception, SystemExit) as error:
                failures[wanted] = f"{type(error).__name__}: {error}"
        return truths, failures


def _is_built_in(generator: ResolvedGenerator, wanted: WantedTruth) -> bool:
    truth = generator.declared.get(wanted.estimand)
    return is_built_in(truth.plugin if isinstance(truth, ResolvedEstimator) else generator.sampler)


class TruthJobs:
    """Shares truths out among jobs, and gathers their values.

    One that cannot be computed is warned of and left out, so the next run tries it again.
    """

    def __init__(self, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._dispatcher = dispatcher
        self._monitor = monitor
        self._failed: set[WantedTruth] = set()

    def submit(self, wanted: Sequence[WantedTruth], on_done: Callable[[Truths], None]) -> None:
        """Have `on_done` called once, when the last of these truths is in. With none, it is not."""
        wanted = [truth for truth in wanted if truth not in self._failed]
        if not wanted:
            return
        truths: Truths = {}
        outstanding = set(wanted)

        def gather(computed: Truths, failures: dict[WantedTruth, str]) -> None:
            truths.update(computed)
            for truth, cause in failures.items():
                self._give_up(truth, cause)
            outstanding.difference_update(computed, failures)
            if not outstanding:
                on_done({truth: truths[truth] for truth in wanted if truth in truths})

        size = math.ceil(len(wanted) / _MOST_JOBS)
        for start in range(0, len(wanted), size):
            self._submit_job(wanted[start : start + size], gather)

    def _submit_job(
        self,
        wanted: Sequence[WantedTruth],
        gather: Callable[[Truths, dict[WantedTruth, str]], None],
    ) -> None:
        def recover(ending: WorkerExit) -> None:
            culprit = ending.activity
            assert isinstance(culprit, WantedTruth)
            if others := [truth for truth in wanted if truth != culprit]:
                self._submit_job(others, gather)
            gather({}, {culprit: ending.cause(self._dispatcher.plan.settings.timeout)})

        self._dispatcher.submit(TruthJob(wanted), lambda result: gather(*result), recover)

    def _give_up(self, truth: WantedTruth, cause: str) -> None:
        self._failed.add(truth)
        label = truth.generator(self._dispatcher.plan).label
        outcome = "is unknown" if truth.tolerance == math.inf else "could not be made more precise"
        self._monitor.warn(
            f'the truth of "{truth.estimand}" under generator "{label}" {outcome}: {cause}'
        )
