"""What an estimator returns, for one data set or for a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data.schema import Array

#: Estimands whose Wald intervals and tests are made on the log scale, around a null of 1.
RATIO_ESTIMANDS = frozenset({"risk_ratio", "odds_ratio"})


@attrs.define
class Estimate:
    """One estimate. With `se`, the interval and p-value default to Wald's (t, given `df`).

    `diagnostics` are numbers that become columns. `extra` is anything, for scores to read.
    """

    value: float
    se: float | None = None
    df: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    diagnostics: Mapping[str, float] | None = None
    extra: Any = None


@attrs.define
class Notes:
    """What went wrong in a block, by the replicate's position. A failure's first cause stays."""

    failures: dict[int, str] = attrs.field(factory=dict)
    warnings: dict[int, str] = attrs.field(factory=dict)
    tracebacks: dict[int, str] = attrs.field(factory=dict)

    def fail(self, where: Array, message: str) -> None:
        """Fail the replicates where the boolean array is true."""
        for position in np.flatnonzero(where).tolist():
            self.failures.setdefault(position, message)

    def warn(self, where: Array, message: str) -> None:
        for position in np.flatnonzero(where).tolist():
            self.warnings.setdefault(position, message)

    def include(self, other: Notes, prefix: str = "") -> None:
        """Take over the notes on a part of the work."""
        self.failures = {i: prefix + text for i, text in other.failures.items()} | self.failures
        self.warnings = {i: prefix + text for i, text in other.warnings.items()} | self.warnings
        self.tracebacks = other.tracebacks | self.tracebacks


@attrs.define
class Estimates:
    """`Estimate` for a block: arrays of shape `(replicates,)`, with NaN for "not given".

    `wald=False` leaves a missing interval or p-value empty. `extra` takes a position.
    `given` marks the replicates that have a row, and `seconds` times each, where they differ.
    `rank` gives the share of each posterior that lies under a truth, for calibration.
    """

    value: Array
    se: Array | None = None
    df: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    p_value: Array | None = None
    diagnostics: dict[str, Array] = attrs.field(factory=dict)
    extra: Callable[[int], Any] | None = None
    notes: Notes = attrs.field(factory=Notes)
    wald: bool = True
    given: Array | None = None
    seconds: Array | None = None
    rank: Callable[[Array], Array] | None = None
