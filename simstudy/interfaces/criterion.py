"""Criteria, which judge synthetic rows against genuine ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch, Schema
from simstudy.errors import InputError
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


@attrs.frozen(eq=False)
class Simulation:
    """A real table, the generator that was learned from it, and the study's estimators.

    Attributes:
        table: The real table, with any rows that were held out.
        draw: From a number, counting from 1, to a simulated table of the real one's size.
        estimates: From a table to the study's estimates on it, by estimand and then estimator.
            One that fails is NaN, or is left out.
    """

    table: Batch
    draw: Callable[[int], Batch]
    estimates: Callable[[Batch], Mapping[str, Mapping[str, float]]]


class SimulatorCriterion(Criterion):
    """A criterion of a generator's advice, which needs the generator itself and no held-out rows.

    Write `evaluate_simulator`. If a finding differs, the report does not say "no bias".
    """

    def applies_to(self, schema: Schema) -> bool:
        """Whether it has anything to say of data with these columns and roles."""
        return True

    @abstractmethod
    def evaluate_simulator(self, simulation: Simulation) -> CriterionResult:
        """Its rows of `criteria.csv`, and the data of any figure."""

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """Raise `InputError`, since one synthetic table is not enough."""
        raise InputError("it needs a generator to draw from; list it under a study's criteria")
