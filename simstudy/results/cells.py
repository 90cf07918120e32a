"""A cell's rows as they are shown: by estimand, with the law's truth filled in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data.columns import ANY_ESTIMAND, OK
from simstudy.interfaces import Metric, Rows
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.refits import simulator_of
from simstudy.results.segment import Segment, merge
from simstudy.results.store import Store

_TRUTH_COLUMNS = ("truth", "truth_se")


def cell_segments(
    store: Store, manifest: Manifest, scenario: ScenarioRecord, estimator: str
) -> dict[str, Segment]:
    """One estimator's rows in one scenario, by estimand, with the declared estimands first.

    A failed fit is stored once, and has a row here under each estimand.
    """
    stored = store.read(scenario.cells[estimator], scenario.replicates)
    segments = {segment.estimand: segment for segment in stored}
    declared = scenario.estimands[estimator] or [manifest.default_estimand]

    failed = segments.pop(ANY_ESTIMAND, None)
    if failed is not None:
        for estimand in list(segments) or declared:
            # A failed fit holds the truth of the first estimand only.
            segment = _relabelled(failed, estimand, keep_truth=estimand == declared[0])
            if estimand in segments:
                segment = merge([segments[estimand], segment])
            segments[estimand] = segment

    order = [estimand for estimand in declared if estimand in segments]
    order = list(dict.fromkeys([*order, *segments]))
    return {estimand: with_truth(segments[estimand], manifest, scenario) for estimand in order}


def _relabelled(failed: Segment, estimand: str, keep_truth: bool) -> Segment:
    numbers = dict(failed.numbers)
    if not keep_truth:
        for column in _TRUTH_COLUMNS:
            numbers.pop(column, None)
    return Segment(failed.cell, estimand, numbers, failed.texts)


def with_truth(segment: Segment, manifest: Manifest, scenario: ScenarioRecord) -> Segment:
    """Fill in the truth and its standard error, in place, where each simulator's law has one."""
    truths = manifest.law_truths(scenario, segment.estimand)
    for column, by_simulator in zip(_TRUTH_COLUMNS, zip(*truths)):
        if scenario.refit_laws:
            simulators = simulator_of(segment.replicate, len(truths))
            segment.numbers[column] = np.array(by_simulator)[simulators]
        else:
            segment.numbers[column] = np.broadcast_to(by_simulator[0], len(segment))
    return segment


def mean_truth(segment: Segment) -> float:
    """The truth, or its mean where it differs by replicate. NaN if it is not known."""
    truths = segment.numbers.get("truth", np.empty(0))
    known = truths[~np.isnan(truths)]
    if len(known) == 0:
        return math.nan
    # A mean of equal numbers may differ from them in the last digit.
    return float(known[0] + np.mean(known - known[0]))


def with_factors(rows: Rows, keys: Mapping[str, Any], metrics: Iterable[Metric]) -> Rows:
    """The rows, with a column for `n` and for each numeric factor, where a metric needs it."""
    factors = {
        name: np.full(len(rows), float(keys[name]))
        for metric in metrics
        for name in metric.needs
        if isinstance(keys.get(name), int | float)
    }
    return attrs.evolve(rows, columns={**factors, **rows.columns}) if factors else rows


def successful(segment: Segment, alpha: float, simulators: int = 1) -> Rows:
    """The rows of the fits that succeeded, as a metric sees them. Tests reject at `alpha`."""
    succeeded = segment.status == OK
    failed = len(succeeded) - int(np.count_nonzero(succeeded))
    rows = Rows(segment.numbers, failed, alpha, simulators=simulators)
    return rows.take(succeeded) if failed else rows
