"""The overlap figure: the true propensities in each arm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from simstudy.interfaces import DataFigure, Preview

_ROWS, _MOST_PANELS, _BINS = 4000, 6, 25


def overlap_figure(laws: Sequence[Preview]) -> DataFigure | None:
    """A panel for each law that knows its propensity, or for an even selection of them."""
    laws = [
        law for law in laws if "propensity" in law.schema.latent and "treatment" in law.schema.roles
    ]
    if not laws:
        return None
    chosen = np.linspace(0, len(laws) - 1, min(len(laws), _MOST_PANELS)).round().astype(int)
    caption = "Overlap: the true propensity in each arm."
    if len(chosen) < len(laws):
        caption += f" {len(chosen)} of {len(laws)} laws are shown."
    return DataFigure("overlap", caption, [_panel(laws[position]) for position in chosen])


def _panel(law: Preview) -> dict[str, Any]:
    edges, batches = np.linspace(0, 1, _BINS + 1), law.draw(_ROWS)
    series = {}
    for arm, name in enumerate(("controls", "treated")):
        counts = np.zeros(_BINS)
        for batch in batches:
            counts += np.histogram(batch.reveal("propensity")[batch.treatment == arm], edges)[0]
        shares = (counts / max(counts.sum(), 1)).round(5).tolist()
        series[name] = [edges.round(5).tolist(), [*shares, shares[-1]]]
    return {
        "title": law.title,
        "kind": "step",
        "x": "true propensity",
        "y": "share of the arm",
        "series": series,
    }
