"""What each measure on the page means."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.report.data import ReportData
from simstudy.results.expression_metric import is_expression

_DIAGNOSTIC = "Reported by the estimator with each fit, and averaged over the replicates."


def metric_definitions(data: ReportData, labels: Sequence[str]) -> dict[str, str]:
    """A sentence or two on each metric, score or diagnostic that has any. Backticks mark code."""
    definitions = {label: text for label in labels if (text := _definition(data, label))}
    if diagnostics := [label for label in labels if label in data.index.diagnostics]:
        definitions[", ".join(diagnostics)] = _DIAGNOSTIC
    return definitions


def criterion_definition(data: ReportData, label: str) -> str:
    """What a criterion asks. Empty if it has no docstring, or the results did not record it."""
    return _recorded(data, "criteria", label)


def _definition(data: ReportData, label: str) -> str:
    manifest = data.manifest
    if label in manifest.metrics:
        entry = manifest.metrics[label]
        if is_expression(entry):
            return f"`{entry.replace('`', '')}`, over the replicates."
        return _recorded(data, "metrics", label)
    if label in manifest.scores:
        return f"{_recorded(data, 'scores', label)} Averaged over the replicates.".lstrip()
    return ""


def _recorded(data: ReportData, kind: str, label: str) -> str:
    return data.manifest.definitions.get(kind, {}).get(label, "")
