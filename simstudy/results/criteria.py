"""The results of the criteria, as a manifest stores them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import attrs

from simstudy.interfaces import Finding
from simstudy.results.manifest import Manifest
from simstudy.spec.sharing import without_paths

#: The level of the tests that compare synthetic rows with genuine ones.
CRITERION_ALPHA = 0.05


@attrs.frozen
class CriterionRecord:
    """One criterion's result for one generator.

    Attributes:
        generator: The generator's label.
        setting: The values of its factors, as text. Empty if it has none.
        criterion: The criterion's label.
        size: How many synthetic rows were compared with genuine ones.
        findings: Its rows of `criteria.csv`.
        panels: The data of its figure, as in `CriterionResult`.
        failure: Why it could not be computed, in which case it has no findings. Otherwise empty.
        judges_advice: Whether it judged the estimators on simulated tables, and not the rows.
    """

    generator: str
    setting: str
    criterion: str
    size: int
    findings: list[Finding]
    panels: list[dict[str, Any]]
    failure: str = ""
    judges_advice: bool = False

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> CriterionRecord:
        """From an entry of `Manifest.criteria`."""
        return cls(
            generator=fields["generator"],
            setting=fields["setting"],
            criterion=fields["criterion"],
            size=fields["size"],
            findings=[Finding(**finding) for finding in fields["findings"]],
            panels=fields["panels"],
            failure=without_paths(fields.get("failure", "")),
            judges_advice=fields.get("judges_advice", False),
        )

    @property
    def discredits_advice(self) -> bool:
        """Whether it found that estimators behave otherwise on the real table."""
        return self.judges_advice and any(map(differs, self.findings))

    @property
    def subject(self) -> str:
        """The generator, with its setting."""
        return " ".join(filter(None, [self.generator, self.setting]))


def criterion_records(manifest: Manifest) -> list[CriterionRecord]:
    """The results of a study's criteria, in the study's order."""
    return [CriterionRecord.from_stored(fields) for fields in manifest.criteria]


def differs(finding: Finding) -> bool:
    """Whether its test tells synthetic rows from genuine ones."""
    p_value = finding.p_value if math.isnan(finding.p_adjusted) else finding.p_adjusted
    return p_value < CRITERION_ALPHA
