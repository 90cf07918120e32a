"""Applying a criterion to a generator, or to three tables."""

from __future__ import annotations

import json
import warnings
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch
from simstudy.fit.simulation import simulation_of
from simstudy.interfaces import Comparison, Criterion, CriterionResult, Finding, SimulatorCriterion
from simstudy.plan.scenario import CriterionTask
from simstudy.streams import Streams

_MOST_SYNTHETIC_ROWS = 5000
#: A real table that is larger than this is sampled, before estimators are fitted to many like it.
_MOST_TABLE_ROWS = 20_000


def synthetic_size(task: CriterionTask) -> int:
    """The number of synthetic rows that the task judges."""
    genuine = task.sampler.genuine
    assert genuine is not None
    if task.advice:
        if "cluster" in genuine.table.schema.roles:
            return genuine.table.n
        return min(genuine.table.n, task.size or _MOST_TABLE_ROWS)
    assert genuine.test is not None
    return task.size or min(genuine.test.n, _MOST_SYNTHETIC_ROWS)


def run_criterion(task: CriterionTask) -> dict[str, Any]:
    """Draw synthetic rows from the task's generator, and `judge` them."""
    genuine, size = task.sampler.genuine, synthetic_size(task)
    if isinstance(task.criterion, SimulatorCriterion):
        return _judge_simulator(task.criterion, task, size)
    assert genuine is not None and genuine.test is not None
    try:
        with np.errstate(all="ignore"):
            synthetic = task.sampler.draw(size, task.streams.child("synthetic"))[0]
    except (Exception, SystemExit) as error:
        return failed_result(size, f"the generator failed: {type(error).__name__}: {error}")
    return judge(task.criterion, genuine.train, genuine.test, synthetic, size, task.streams)


def _judge_simulator(
    criterion: SimulatorCriterion, task: CriterionTask, size: int
) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = criterion.evaluate_simulator(simulation_of(task, size))
        return _stored(result, size) | {"judges_advice": True}
    except (Exception, SystemExit) as error:
        return failed_result(size, f"{type(error).__name__}: {error}")


def judge(
    criterion: Criterion, train: Batch, test: Batch, synthetic: Batch, size: int, streams: Streams
) -> dict[str, Any]:
    """The criterion's result on `size` synthetic rows, as the plain values that are stored.

    A criterion that raises has no findings, and its `failure` holds the cause.
    """
    rng = streams.child("order").generator()
    train = train.rows(rng.permutation(train.n)[None])
    test = test.rows(rng.permutation(test.n)[None])
    synthetic = synthetic.rows(rng.permutation(synthetic.n)[None, :size])
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = criterion.evaluate(Comparison(train, test, synthetic, streams))
        return _stored(result, synthetic.n)
    except (Exception, SystemExit) as error:
        return failed_result(synthetic.n, f"{type(error).__name__}: {error}")


def failed_result(size: int, cause: str) -> dict[str, Any]:
    """What is stored for a criterion that could not be computed."""
    return {"size": size, "findings": [], "panels": [], "failure": cause}


def _stored(result: CriterionResult, size: int) -> dict[str, Any]:
    findings = [_plain(finding) for finding in result.findings]
    # Panels that JSON cannot hold fail here, where that costs only this criterion.
    panels = json.loads(json.dumps(list(result.panels)))
    return {"size": size, "findings": findings, "panels": panels, "failure": ""}


def _plain(finding: Finding) -> dict[str, str | float]:
    fields = attrs.asdict(finding).items()
    return {name: value if isinstance(value, str) else float(value) for name, value in fields}
