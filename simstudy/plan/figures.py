"""Asking installed packages for figures of the simulated data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs

from simstudy.data import Batch
from simstudy.interfaces import Preview
from simstudy.plan.scenario import Scenario
from simstudy.plugins.registry import Registry
from simstudy.results.display import scenario_text

_MOST_REPLICATES = 40


def data_figures(registry: Registry, scenarios: Sequence[Scenario]) -> list[dict[str, Any]]:
    """Each package's `DataFigure` as plain values, from the last scenario of each law."""
    previews = []
    for scenario in {each.generator.key: each for each in scenarios}.values():
        generator = scenario.generator
        title = ", ".join(filter(None, [generator.label, scenario_text(generator.levels)]))
        previews.append(Preview(title, generator.sampler.schema, partial(_rows, scenario)))
    figures = registry.manager.hook.simstudy_data_figure(laws=previews)
    return [attrs.asdict(figure) for figure in figures]


def _rows(scenario: Scenario, rows: int) -> list[Batch]:
    n = min(scenario.n, rows)
    count = min(
        math.ceil(rows / n), scenario.generator.sampler.replicates or rows, _MOST_REPLICATES
    )
    drawn = scenario.generator.draw(n, scenario.streams.over(range(1, count + 1)))
    return [batch for batch in drawn if isinstance(batch, Batch)]
