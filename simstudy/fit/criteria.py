"""Applying a criterion to a generator, or to three tables."""

from __future__ import annotations

import math
import warnings
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch
from simstudy.interfaces import Comparison, Criterion, CriterionResult, Finding
from simstudy.plan.scenario import CriterionTask
from simstudy.streams import Streams

_MOST_SYNTHETIC_ROWS = 5000


def run_criterion(task: CriterionTask) -> dict[str, Any]:
    """Draw synthetic rows from the task's generator, and `judge` them."""
    genuine = task.sampler.genuine
    assert genuine is not None and genuine.test is not None
    size = task.size or min(genuine.test.n, _MOST_SYNTHETIC_ROWS)
    with np.errstate(all="ignore"):
        synthetic = task.sampler.draw(size, task.streams.child("synthetic"))[0]
    return judge(task.criterion, genuine.train, genuine.test, synthetic, size, task.streams)


def judge(
    criterion: Criterion, train: Batch, test: Batch, synthetic: Batch, size: int, streams: Streams
) -> dict[str, Any]:
    """The criterion's result on `size` synthetic rows, as the plain values that are stored.

    A criterion that raises gives one finding that says so.
    """
    rng = streams.child("order").generator()
    train = train.rows(rng.permutation(train.n)[None])
    test = test.rows(rng.permutation(test.n)[None])
    synthetic = synthetic.rows(rng.permutation(synthetic.n)[None, :size])
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = criterion.evaluate(Comparison(train, test, synthetic, streams))
    except Exception as error:
        result = CriterionResult([Finding(f"failed: {error}", math.nan)])
    findings = [
        {k: v if isinstance(v, str) else float(v) for k, v in attrs.asdict(finding).items()}
        for finding in result.findings
    ]
    return {"size": synthetic.n, "findings": findings, "panels": list(result.panels)}
