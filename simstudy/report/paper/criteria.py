"""The table of the criteria that compare synthetic rows with genuine ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

from simstudy.interfaces import Finding
from simstudy.report.paper.rounding import Figure, number_text, steady_decimals
from simstudy.report.paper.table import Column, Table
from simstudy.results.criteria import CRITERION_ALPHA, CriterionRecord, differs

_LABEL_HEADS = ("generator", "criterion", "size", "statistic")
#: It fills the one row of a criterion that failed.
_NO_FINDING = Finding("", math.nan)
_P_DECIMALS = 3
_LEAST_P_VALUE = 10**-_P_DECIMALS


def criteria_table(results: Sequence[CriterionRecord]) -> Table | None:
    """A row for each finding of each criterion, or None if there is nothing to show."""
    labels: list[tuple[str, ...]] = []
    findings, verdicts = [], []
    for result in results:
        for finding in [_NO_FINDING] if result.failure else result.findings:
            subject = (result.subject, result.criterion, str(result.size))
            labels.append((*subject, _statistic_label(finding)))
            findings.append(finding)
            verdicts.append(_verdict(result, finding))

    statistics = [x for finding in findings for x in (finding.value, finding.genuine)]
    decimals = steady_decimals([Figure(float(x)) for x in statistics])
    cells = {
        "value": [_statistic_text(finding.value, decimals) for finding in findings],
        "genuine": [_statistic_text(finding.genuine, decimals) for finding in findings],
        "p_value": [_p_value_text(finding.p_value) for finding in findings],
        "p_adjusted": [_p_value_text(finding.p_adjusted) for finding in findings],
        "verdict": verdicts,
    }
    columns = [Column((head,), texts) for head, texts in cells.items() if any(texts)]
    notes = ["“genuine” is what genuine rows get."] if any(cells["genuine"]) else []
    if any(map(differs, findings)):
        notes.append(f"“differs” marks an adjusted p-value under {CRITERION_ALPHA}.")
    if not columns:
        return None
    return Table(_LABEL_HEADS, labels, columns, notes, plain_heads=_LABEL_HEADS[:2])


def _statistic_label(finding: Finding) -> str:
    return f"{finding.statistic} of {finding.column}" if finding.column else finding.statistic


def _verdict(result: CriterionRecord, finding: Finding) -> str:
    if result.failure:
        return "failed"
    return "differs" if differs(finding) else ""


def _statistic_text(value: float, decimals: int | None) -> str:
    return "" if math.isnan(value) else number_text(value, decimals)


def _p_value_text(p_value: float) -> str:
    if p_value < _LEAST_P_VALUE:
        return f"<{_LEAST_P_VALUE}"
    return _statistic_text(p_value, _P_DECIMALS)
