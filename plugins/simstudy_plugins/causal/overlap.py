"""The overlap figure: the true propensities in each arm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from simstudy.interfaces import Batch, DataFigure, Preview, Schema

_ROWS, _MOST_PANELS, _BINS = 4000, 6, 25


def overlap_figure(laws: Sequence[Preview]) -> DataFigure | None:
    """Panels for each law that knows its propensity, or for an even selection of them."""
    laws = [law for law in laws if _knows_propensity(law.schema)]
    if not laws:
        return None
    chosen = np.linspace(0, len(laws) - 1, min(len(laws), _MOST_PANELS)).round().astype(int)
    caption = "Overlap: the true propensity in each arm."
    if len(chosen) < len(laws):
        caption += f" {len(chosen)} of {len(laws)} laws are shown."
    panels = [panel for position in chosen for panel in _panels(laws[position])]
    return DataFigure("overlap", caption, panels)


def _knows_propensity(schema: Schema) -> bool:
    name = "propensity0" if schema.arms else "propensity"
    return "treatment" in schema.roles and name in schema.latent


def _panels(law: Preview) -> list[dict[str, Any]]:
    """One panel, or with several arms one for the chance of each."""
    batches, labels = law.draw(_ROWS), [str(label) for label in law.schema.arms]
    if not labels:
        return [_panel(law.title, batches, "propensity", ["controls", "treated"])]
    return [
        _panel(f"{law.title}: the chance of {label}", batches, f"propensity{code}", labels)
        for code, label in enumerate(labels)
    ]


def _panel(
    title: str, batches: Sequence[Batch], latent: str, arms: Sequence[str]
) -> dict[str, Any]:
    edges = np.linspace(0, 1, _BINS + 1)
    propensities = [batch.reveal(latent) for batch in batches]
    series = {}
    for arm, name in enumerate(arms):
        counts = np.zeros(_BINS)
        for batch, propensity in zip(batches, propensities):
            counts += np.histogram(propensity[batch.treatment == arm], edges)[0]
        shares = (counts / max(counts.sum(), 1)).round(5).tolist()
        series[name] = [edges.round(5).tolist(), [*shares, shares[-1]]]
    return {
        "title": title,
        "kind": "step",
        "x": "true propensity",
        "y": "share of the arm",
        "series": series,
    }
