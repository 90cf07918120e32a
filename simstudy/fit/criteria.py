"""Putting a criterion to a generator, or to three tables."""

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

_MOST_SYNTHETIC = 5000


def hear(hearing: CriterionTask) -> dict[str, Any]:
    genuine = hearing.source.genuine
    assert genuine is not None and genuine.test is not None
    size = hearing.size or min(genuine.test.n, _MOST_SYNTHETIC)
    with np.errstate(all="ignore"):
        synthetic = hearing.source.draw(size, hearing.streams.child("synthetic"))[0]
    return judge(hearing.criterion, genuine.train, genuine.test, synthetic, size, hearing.streams)


def judge(
    criterion: Criterion, train: Batch, test: Batch, synthetic: Batch, size: int, streams: Streams
) -> dict[str, Any]:
    """A verdict as plain values. A criterion that raises gives one finding that says so."""
    rng = streams.child("order").generator()
    train, test, synthetic = (
        table.rows(rng.permutation(table.n)[None, :limit])
        for table, limit in ((train, None), (test, None), (synthetic, size))
    )
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            verdict = criterion.evaluate(Comparison(train, test, synthetic, streams))
    except Exception as error:
        verdict = CriterionResult([Finding(f"failed: {error}", math.nan)])
    findings = [
        {k: v if isinstance(v, str) else float(v) for k, v in attrs.asdict(finding).items()}
        for finding in verdict.findings
    ]
    return {"size": synthetic.n, "findings": findings, "panels": list(verdict.panels)}
