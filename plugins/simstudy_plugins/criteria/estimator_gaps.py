"""The `estimator_gaps` criterion: whether a simulator's advice can be believed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    CriterionResult,
    Finding,
    FloatArray,
    InputError,
    Schema,
    Simulation,
    SimulatorCriterion,
)
from simstudy_plugins.criteria.findings import permutation_p_value
from simstudy_plugins.criteria.simple_and_rich import simple_and_rich

#: With fewer simulated tables, no p-value could be under 0.05.
_FEWEST_TABLES = 20
#: A gap is left out if more than this fraction of the simulated tables lack it.
_MOST_UNKNOWN = 0.1
#: A gap whose SD is under this fraction of the estimates' is 0 but for rounding and convergence.
_NEGLIGIBLE = 1e-5

#: One table's estimates, by estimand and then estimator.
TableEstimates = Mapping[str, Mapping[str, float]]


@attrs.frozen
class EstimatorGaps(SimulatorCriterion):
    """Do estimators differ on the real table as they do on simulated tables of its size?

    A bias can't be seen in a real table, but the gap between two estimators can. Ideally the mean
    simulated gap, `value`, is near the real one, `genuine`. Besides the study's estimators,
    `(simple)` is least squares on the main terms, and `(rich)` adds splines and products.

    Note:
        The p-values are the real table's rank among the simulated ones, and the adjusted ones
        rank each table by its largest standardised gap (Westfall and Young, 1993).

    Attributes:
        tables: The number of simulated tables. The study's estimators are fitted to each.
    """

    tables: Annotated[int, Between(_FEWEST_TABLES, 10_000)] = 40

    def applies_to(self, schema: Schema) -> bool:
        """Whether there is a treatment, and an outcome that is one number."""
        if not {"treatment", "outcome"} <= schema.roles.keys():
            return False
        outcome = schema.columns[schema.role("outcome")]
        return outcome.width is None and len(outcome.labels) <= 2

    def evaluate_simulator(self, simulation: Simulation) -> CriterionResult:
        """For each gap, its mean in the simulated tables, with the real table's as `genuine`."""
        simulated = map(simulation.draw, range(1, self.tables + 1))
        tables = itertools.chain([simulation.table], simulated)
        gaps = _gaps([_all_estimates(simulation, table) for table in tables])
        if not gaps:
            return CriterionResult([])
        values = np.array(list(gaps.values()))
        values = values[:, ~np.isnan(values).any(axis=0)]
        if values.shape[1] <= _FEWEST_TABLES:
            raise InputError('the estimators fail on too many simulated tables; raise "tables"')
        return CriterionResult(gap_findings(list(gaps), values))


def _all_estimates(simulation: Simulation, table: Batch) -> TableEstimates:
    """The rich estimate comes first, since the others are compared with an estimand's first."""
    by_estimand = simple_and_rich(table)
    for estimand, by_estimator in simulation.estimates(table).items():
        by_estimand.setdefault(estimand, {}).update(by_estimator)
    return by_estimand


def _gaps(by_table: Sequence[TableEstimates]) -> dict[str, FloatArray]:
    """Each estimator less the first of its estimand, `(tables,)`. The first table is the real."""
    gaps = {}
    for estimand, real in by_table[0].items():
        usable: dict[str, FloatArray] = {}
        for estimator in real:
            estimates = np.array([x.get(estimand, {}).get(estimator, math.nan) for x in by_table])
            is_known = np.isfinite(estimates)
            if is_known[0] and np.mean(~is_known) <= _MOST_UNKNOWN:
                usable[estimator] = np.where(is_known, estimates, np.nan)
        names = list(usable)
        for estimator in names[1:]:
            gap = usable[estimator] - usable[names[0]]
            if np.nanstd(gap) > _NEGLIGIBLE * np.nanstd(usable[estimator]):
                gaps[f"{estimand}: {estimator} - {names[0]}"] = gap
    return gaps


def gap_findings(names: Sequence[str], gaps: FloatArray) -> list[Finding]:
    """From gaps of `(names, tables)`, with the real table first.

    All tables are standardised together, so under a right simulator their ranks are exchangeable
    and the test is exact, whatever the gaps' distribution.
    """
    distances = np.abs(gaps - gaps.mean(axis=1, keepdims=True)) / gaps.std(axis=1, keepdims=True)
    largest = np.nanmax(distances[:, 1:], axis=0)
    return [
        Finding(
            "gap",
            value=gap[1:].mean(),
            column=name,
            p_value=permutation_p_value(distance[1:] >= distance[0]),
            p_adjusted=permutation_p_value(largest >= distance[0]),
            genuine=gap[0],
        )
        for name, gap, distance in zip(names, gaps, distances)
        if gap.std() > 0
    ]
