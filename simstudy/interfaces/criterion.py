"""Criteria, which judge synthetic rows against genuine ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch
from simstudy.streams import Streams


@attrs.frozen(eq=False)
class Comparison:
    """Three tables with one schema, each in random order. The generator never saw `test`."""

    train: Batch
    test: Batch
    synthetic: Batch
    streams: Streams

    @property
    def rng(self) -> np.random.Generator:
        """A new generator, at the start of the criterion's own random stream."""
        return self.streams.generator()


@attrs.frozen
class Finding:
    """One row of `criteria.csv`. `genuine` is the value that genuine rows get."""

    statistic: str
    value: float
    column: str = ""
    p_value: float = math.nan
    p_adjusted: float = math.nan
    genuine: float = math.nan


@attrs.frozen
class CriterionResult:
    """`panels` are a figure's data: `{title, kind, x, y, series: {name: [xs, ys]}}` each.

    `kind` is `step`, `bar` or `scatter`, and `x` and `y` label the axes.
    """

    findings: Sequence[Finding]
    panels: Sequence[dict[str, Any]] = ()


class Criterion(ABC):
    """A comparison of synthetic rows with genuine ones.

    Subclass it as a frozen attrs class, whose fields are its options, and write `evaluate`.
    """

    @abstractmethod
    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """Its rows of `criteria.csv`, and the data of any figure."""
