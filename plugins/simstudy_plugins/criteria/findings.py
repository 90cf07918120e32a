"""What criteria share in reporting: p-values, and the data of figures.

A figure is shared, so it shows nothing that fewer than `LEAST_ROWS` genuine rows have.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, Finding, FloatArray

#: One panel of a figure, in the form that `CriterionResult.panels` describes.
Panel = dict[str, Any]
#: The x and the y of a series' points. The x of a bar is its label.
Series = tuple[FloatArray | Sequence[str], FloatArray]

#: The fewest genuine rows behind any label or point of a figure.
LEAST_ROWS = 5
_MOST_STEPS = 100


def with_holm(findings: Sequence[Finding]) -> list[Finding]:
    """The findings with Holm's adjusted p-values, over the m of them that have a p-value.

    The i-th smallest becomes the largest of (m - j + 1) p_(j) over j <= i, up to 1.
    """
    p_values = np.array([finding.p_value for finding in findings])
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests]  # NaN sorts last.
    multiplied = p_values[order] * np.arange(tests, 0, -1)
    adjusted = np.full(len(findings), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(multiplied), 1)
    return [attrs.evolve(finding, p_adjusted=p) for finding, p in zip(findings, adjusted)]


def permutation_p_value(is_as_extreme: BoolArray) -> float:
    """From whether each permutation is as extreme as the data, which count as one more."""
    return (1 + int(np.count_nonzero(is_as_extreme))) / (1 + len(is_as_extreme))


def panel(
    title: str,
    kind: Literal["step", "bar", "scatter"],
    x_label: str,
    y_label: str,
    series: Mapping[str, Series],
) -> Panel:
    """One panel of a criterion's figure, with a named series for each table."""
    stored = {name: [_stored(x), _stored(y)] for name, (x, y) in series.items()}
    return {"title": title, "kind": kind, "x": x_label, "y": y_label, "series": stored}


def distribution_panel(title: str, x_label: str, samples: Mapping[str, FloatArray]) -> Panel:
    """The empirical distribution function of each sample, `(n,)`. The first is the genuine one.

    Quantiles are genuine values, so the functions are shown at that sample's `_group_means`.
    """
    points = _group_means(next(iter(samples.values())))
    series = {}
    for name, values in samples.items():
        at_or_below = np.searchsorted(np.sort(values), points, side="right")
        series[name] = points, at_or_below / len(values)
    return panel(title, "step", x_label, "share at or below", series)


def _group_means(values: FloatArray) -> FloatArray:
    """The means of groups of `LEAST_ROWS` or more neighbouring values. Ties share a group.

    The lowest and highest groups would betray an outlier, and stay only if they hold one value.
    """
    ordered = np.sort(values)
    size = max(LEAST_ROWS, math.ceil(len(ordered) / _MOST_STEPS))
    means = []
    start = 0
    while start + size <= len(ordered):
        stop = int(np.searchsorted(ordered, ordered[start + size - 1], side="right"))
        group = ordered[start:stop]
        is_outer = start == 0 or stop + size > len(ordered)
        if group[0] == group[-1]:
            means.append(group[0])
        elif not is_outer:
            means.append(group.mean())
        start = stop
    return np.array(means)


def _stored(values: FloatArray | Iterable[str]) -> list[float] | list[str]:
    """Labels, or numbers to five digits: enough to draw, and small to store."""
    if isinstance(values, np.ndarray):
        return [float(f"{value:.5g}") for value in values.tolist()]
    return list(values)
