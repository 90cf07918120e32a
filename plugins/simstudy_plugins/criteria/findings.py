"""What criteria share in reporting: the multiplicity adjustment, and figures' data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.interfaces import Array, Finding


def with_holm(findings: Sequence[Finding]) -> list[Finding]:
    """Holm's adjustment over the findings that have a p-value."""
    p_values = np.array([finding.p_value for finding in findings])
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(findings), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return [attrs.evolve(finding, p_adjusted=p) for finding, p in zip(findings, adjusted)]


def panel(
    title: str, kind: str, x: str, y: str, series: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    def plain(values: Any) -> list[Any]:
        return [v if isinstance(v, str) else float(f"{v:.5g}") for v in values]

    shown = {name: [plain(values) for values in pair] for name, pair in series.items()}
    return {"title": title, "kind": kind, "x": x, "y": y, "series": shown}


def distribution_panel(title: str, x: str, samples: Mapping[str, Array]) -> dict[str, Any]:
    shares = np.linspace(0, 1, 101)
    series = {
        k: (np.quantile(v, shares, method="inverted_cdf"), shares) for k, v in samples.items()
    }
    return panel(title, "step", x, "share at or below", series)
