"""A study resolved into scenarios, and the manifest that describes them."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Metric
from simstudy.plan.provenance import Provenance
from simstudy.plan.scenario import (
    CriterionTask,
    Scenario,
    Settings,
)
from simstudy.results.manifest import Manifest
from simstudy.spec.study import Precision


@attrs.frozen(eq=False)
class Plan:
    """All that a study asks to be computed.

    Attributes:
        settings: What holds for every fit.
        scenarios: Each generator at each sample size, with its cells.
        criterion_tasks: Each criterion on each generator that it can judge.
        manifest: The description that the results folder keeps, with a record for each point of
            the grid.
        scenario_of: For each of those records, the position of its scenario.
        metrics: The metrics, by label.
        precision: The precision targets, if the number of replicates is not fixed.
        provenance: What its keys stand for.
    """

    settings: Settings
    scenarios: list[Scenario]
    criterion_tasks: list[CriterionTask]
    manifest: Manifest = attrs.field(factory=lambda: Manifest("", [], {}))
    scenario_of: list[int] = attrs.field(factory=list)
    metrics: dict[str, Metric] = attrs.field(factory=dict)
    precision: Precision | None = None
    provenance: Provenance = attrs.field(factory=Provenance)

    def for_workers(self) -> Plan:
        """The plan without what only the main process needs."""
        return Plan(self.settings, self.scenarios, self.criterion_tasks)
