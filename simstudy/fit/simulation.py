"""What a `SimulatorCriterion` is lent: a real table, others like it, and the study's estimators."""

from __future__ import annotations

from functools import partial

import attrs
import numpy as np

from simstudy.data import Batch
from simstudy.data.columns import OK
from simstudy.fit.fitter import Fitter
from simstudy.interfaces import Simulation
from simstudy.plan.scenario import Advice, CriterionTask, Settings
from simstudy.processes.watchdog import renew_time_limit
from simstudy.results.refits import simulator_of


def simulation_of(task: CriterionTask, size: int) -> Simulation:
    """With `size` rows of the real table, taken at random if it has more."""
    advice, genuine = task.advice, task.sampler.genuine
    assert advice is not None and genuine is not None
    table = attrs.evolve(genuine.table, streams=task.streams.child("real"))
    if size < table.n:
        table = table.rows(
            table.streams.child("rows").generator().permutation(table.n)[None, :size]
        )
    n = len(np.unique(table.role("cluster"))) if "cluster" in table.schema.roles else size

    def draw(number: int) -> Batch:
        renew_time_limit()
        sampler = advice.samplers[simulator_of(number, len(advice.samplers))]
        return sampler.draw(n, task.streams.child("simulated").over([number]))[0]

    return Simulation(table, draw, partial(_estimates, advice))


def _estimates(advice: Advice, table: Batch) -> dict[str, dict[str, float]]:
    fitter = Fitter(Settings(), advice.generator, is_simulated=False)
    by_estimand: dict[str, dict[str, float]] = {}
    for cell in advice.cells:
        renew_time_limit()
        for segment in fitter.rows(cell, table):
            if len(segment) and segment.status[0] == OK and "estimate" in segment.numbers:
                by_estimator = by_estimand.setdefault(segment.estimand, {})
                by_estimator[cell.estimator.label] = float(segment.numbers["estimate"][0])
    return by_estimand
