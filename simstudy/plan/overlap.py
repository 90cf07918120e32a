"""The data behind the overlap figure: true propensities in each arm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simstudy.data import Batch
from simstudy.fit.fitter import draw
from simstudy.plan.scenario import Sample
from simstudy.results.display import evenly, scenario_text

_ROWS, _LAWS, _BINS = 4000, 6, 25


def overlap_panels(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    by_law = {x.law.key: x for x in samples if "propensity" in x.law.source.schema.latent}
    panels, edges = [], np.linspace(0, 1, _BINS + 1)
    for sample in evenly(list(by_law.values()), _LAWS):
        law, n = sample.law, min(sample.n, _ROWS)
        count = min(math.ceil(_ROWS / n), 40, law.source.replicates or _ROWS)
        drawn = [
            x
            for _, x in draw(law, n, sample.streams.over(range(1, count + 1)))
            if isinstance(x, Batch)
        ]
        series = {}
        for arm, name in enumerate(("controls", "treated")):
            counts = sum(
                np.histogram(x.reveal("propensity")[x.role("treatment") == arm], edges)[0]
                for x in drawn
            )
            shares = (counts / max(np.sum(counts), 1) * np.ones(_BINS)).round(5).tolist()
            series[name] = [edges.round(5).tolist(), [*shares, shares[-1]]]
        title = ", ".join(filter(None, [law.label, scenario_text(law.levels)]))
        panels.append(
            {
                "title": title,
                "kind": "step",
                "x": "true propensity",
                "y": "share of the arm",
                "series": series,
            }
        )
    return panels
