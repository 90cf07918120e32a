"""Asking installed packages for figures of the simulated data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs

from simstudy.data import Batch
from simstudy.interfaces import Preview
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import ResolvedGenerator, Scenario
from simstudy.plugins.isolation import CallError, Isolation
from simstudy.plugins.origin import is_built_in
from simstudy.results.display import scenario_text
from simstudy.streams import Streams

_MOST_REPLICATES = 40


def data_figures(resolver: Resolver, scenarios: Sequence[Scenario]) -> list[dict[str, Any]]:
    """Each package's `DataFigure` as plain values, from the last scenario of each law."""
    previews = []
    for scenario in {scenario.generator.key: scenario for scenario in scenarios}.values():
        generator = scenario.generator
        title = ", ".join(filter(None, [generator.label, scenario_text(generator.levels)]))
        draw = partial(_preview_rows, scenario, resolver.isolation)
        previews.append(Preview(title, generator.sampler.schema, draw))
    with resolver.isolation:  # These are the last draws of the planning.
        figures = resolver.context.registry.manager.hook.simstudy_data_figure(laws=previews)
    return [attrs.asdict(figure) for figure in figures]


def _preview_rows(scenario: Scenario, isolation: Isolation, rows: int) -> list[Batch]:
    """Blocks of about so many rows in all. There are none if a user's generator ends a process."""
    generator, n = scenario.generator, min(scenario.n, rows)
    count = min(math.ceil(rows / n), generator.sampler.replicates or rows, _MOST_REPLICATES)
    streams = scenario.streams.over(range(1, count + 1))
    if is_built_in(generator.sampler):
        return _batches(generator, n, streams)
    try:
        return isolation.call(partial(_batches_one_by_one, generator, n, streams))
    except CallError as failure:
        if failure.input_error:
            raise failure.input_error from None
        return []  # The run records the failure, in the replicate where it belongs.


def _batches(generator: ResolvedGenerator, n: int, streams: Streams) -> list[Batch]:
    return [data for data in generator.draw(n, streams) if isinstance(data, Batch)]


def _batches_one_by_one(generator: ResolvedGenerator, n: int, streams: Streams) -> list[Batch]:
    """Each replicate has the time limit to itself."""
    singles = (streams.take([position]) for position in range(len(streams)))
    return [batch for single in singles for batch in _batches(generator, n, single)]
