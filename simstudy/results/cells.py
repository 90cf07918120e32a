"""A scenario's rows as they are shown: by estimand, with the law's truth filled in."""

from __future__ import annotations

import numpy as np

from simstudy.data.columns import ANY_ESTIMAND, OK
from simstudy.interfaces import Rows
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.segment import Segment, merge
from simstudy.results.store import Store


def cell_segments(
    store: Store, manifest: Manifest, scenario: ScenarioRecord, estimator: str
) -> dict[str, Segment]:
    cell = scenario.cells[estimator]
    found = {segment.estimand: segment for segment in store.read(cell, scenario.replicates)}
    declared = scenario.estimands[estimator] or [manifest.default_estimand]
    if (failed := found.pop(ANY_ESTIMAND, None)) is not None:
        for name in found or declared:
            numbers = dict(failed.numbers)
            if name != declared[0]:  # A failed fit holds the truth of the first estimand only.
                numbers = {k: v for k, v in numbers.items() if k not in ("truth", "truth_se")}
            copy = Segment(cell, name, numbers, failed.texts)
            found[name] = merge([found[name], copy]) if name in found else copy
    order = [name for name in declared if name in found]
    return {
        name: with_truth(found[name], manifest, scenario)
        for name in dict.fromkeys([*order, *found])
    }


def with_truth(segment: Segment, manifest: Manifest, scenario: ScenarioRecord) -> Segment:
    truth = manifest.truths.get(scenario.law, {}).get(segment.estimand, ())
    for column, value in zip(("truth", "truth_se"), truth):
        segment.numbers[column] = np.broadcast_to(value, len(segment))
    return segment


def successful(segment: Segment, alpha: float) -> Rows:
    good = segment.status == OK
    rows = Rows(segment.numbers, len(good) - int(np.count_nonzero(good)), alpha)
    return rows.take(good) if rows.failed else rows
