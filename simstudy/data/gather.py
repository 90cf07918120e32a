"""Putting together the estimates from parts of a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.data.arrays import FloatArray, IntArray
from simstudy.data.estimates import FIELDS, Estimates
from simstudy.data.status import FitStatus

#: Some replicates' positions in a block, and their estimates.
Part = tuple[IntArray, Estimates]


def gather(
    fits: Sequence[tuple[IntArray, Mapping[str, Estimates]]], count: int
) -> dict[str, Estimates]:
    """The estimates for `count` replicates, by estimand, from each part's positions and fit."""
    by_estimand: dict[str, list[Part]] = {}
    for positions, fit in fits:
        for name, estimates in fit.items():
            by_estimand.setdefault(name, []).append((positions, estimates))
    return {name: _joined(parts, count) for name, parts in by_estimand.items()}


def _joined(parts: Sequence[Part], count: int) -> Estimates:
    def column(values: Sequence[FloatArray | None]) -> FloatArray:
        whole = np.full(count, np.nan)
        for (positions, _), part in zip(parts, values):
            if part is not None:
                whole[positions] = part
        return whole

    fits = [estimates for _, estimates in parts]
    joined = Estimates(column([fit.value for fit in fits]), wald=fits[0].wald)
    for field in (*FIELDS[1:], "seconds"):
        values = [getattr(fit, field) for fit in fits]
        if any(part is not None for part in values):
            setattr(joined, field, column(values))
    for name in dict.fromkeys(name for fit in fits for name in fit.diagnostics):
        joined.diagnostics[name] = column([fit.diagnostics.get(name) for fit in fits])
    joined.given = np.zeros(count, dtype=bool)
    joined.has_value = np.ones(count, dtype=bool)
    joined.status = FitStatus()
    for positions, fit in parts:
        joined.has_value[positions] = ~fit.lacks_value
        joined.given[positions] = True if fit.given is None else fit.given
        joined.status.include(fit.status.at(positions))
    for positions, fit in parts:
        if fit.resampled is not None:
            if joined.resampled is None:
                joined.resampled = np.full((count, fit.resampled.shape[1]), np.nan)
            joined.resampled[positions] = fit.resampled
    if any(fit.extra for fit in fits):
        joined.extra = _extra(parts)
    if any(fit.rank for fit in fits):
        joined.rank = lambda truth: column(
            [x.rank(truth[at]) if x.rank else None for at, x in parts]
        )
    return joined


def _extra(parts: Sequence[Part]) -> Callable[[int], Any]:
    homes = {
        position: (estimates, inner)
        for positions, estimates in parts
        for inner, position in enumerate(positions.tolist())
    }

    def extra(position: int) -> Any:
        estimates, inner = homes[position]
        return estimates.extra(inner) if estimates.extra else None

    return extra
