"""Metrics, which summarise a scenario's rows, and scores, which judge one fit."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from simstudy.data import AnyArray, Batch, BoolArray, Dataset, FloatArray, IntArray
from simstudy.data.columns import REJECT, REJECTED_BY_INTERVAL


@attrs.frozen(eq=False, slots=False)
class Rows:
    """One estimator's successful fits in one scenario, for one estimand. Arrays are `(fits,)`.

    `rows["name"]` is any column, a diagnostic included, with NaN where a fit gave none.

    Attributes:
        columns: The columns that some fit gave.
        failed: The number of fits that failed, and are not among the rows.
        alpha: The level of the study's test.
        reference: For a `paired` metric, the reference estimator's rows on the same replicates.
        simulators: How many refits take turns at the replicates.
    """

    columns: Mapping[str, AnyArray]
    failed: int = 0
    alpha: float = 0.05
    reference: Rows | None = None
    simulators: int = 1

    def __len__(self) -> int:
        return len(self.replicate)

    def __getitem__(self, name: str) -> FloatArray:
        if name in self.columns:
            return self.columns[name]
        if name == "error":
            return self.error
        if name == "is_covered":
            return self.is_covered
        if name == "is_rejected":
            return self.is_rejected
        return np.broadcast_to(np.nan, len(self))

    @property
    def replicate(self) -> IntArray:
        """The replicates' numbers, from 1."""
        return self.columns["replicate"]

    @property
    def estimate(self) -> FloatArray:
        """The estimates."""
        return self["estimate"]

    @property
    def se(self) -> FloatArray:
        """The estimator's standard errors."""
        return self["se"]

    @property
    def lower(self) -> FloatArray:
        """The lower ends of the intervals."""
        return self["lower"]

    @property
    def upper(self) -> FloatArray:
        """The upper ends of the intervals."""
        return self["upper"]

    @property
    def p_value(self) -> FloatArray:
        """The p-values."""
        return self["p_value"]

    @property
    def truth(self) -> FloatArray:
        """Each replicate's truth."""
        return self["truth"]

    @property
    def truth_se(self) -> FloatArray:
        """The standard error with which that truth was computed."""
        return self["truth_se"]

    @property
    def seconds(self) -> FloatArray:
        """Each fit's time."""
        return self["seconds"]

    @cached_property
    def error(self) -> FloatArray:
        """The estimate minus the truth, or the estimate itself where no truth is known."""
        return self.estimate if np.isnan(self.truth).all() else self.estimate - self.truth

    @cached_property
    def is_covered(self) -> FloatArray:
        """1 where the interval holds the truth, and otherwise 0, as where it is undefined.

        It is NaN where the truth is unknown, and throughout if no fit has an interval.
        """
        if (np.isnan(self.lower) | np.isnan(self.upper)).all():
            return np.broadcast_to(np.nan, len(self))
        is_covered = (self.lower <= self.truth) & (self.truth <= self.upper)
        return np.where(np.isnan(self.truth), np.nan, is_covered)

    @cached_property
    def is_rejected(self) -> FloatArray:
        """1 where the test rejects, and otherwise 0, as where it is undefined.

        A fit's own decision comes first, then its p-value, and then its interval. It is NaN
        throughout if no fit has a test.
        """
        decision, by_interval = self[REJECT], self[REJECTED_BY_INTERVAL]
        if all(np.isnan(test).all() for test in (self.p_value, by_interval, decision)):
            return np.broadcast_to(np.nan, len(self))
        by_test = (self.p_value <= self.alpha) | (by_interval == 1)
        return np.where(np.isnan(decision), by_test, decision)

    def take(self, index: IntArray | BoolArray | slice) -> Rows:
        """Some of the rows, with the reference's."""
        columns = {name: values[index] for name, values in self.columns.items()}
        reference = None if self.reference is None else self.reference.take(index)
        return Rows(columns, self.failed, self.alpha, reference, self.simulators)


class Measure(NamedTuple):
    """A metric's value, with its Monte Carlo standard error."""

    value: float
    mcse: float


def mean_of(values: FloatArray) -> Measure:
    """The mean of a value for each replicate, with its Monte Carlo error sd / sqrt(count)."""
    count = len(values)
    mean = float(values.sum()) / count
    centred = values - mean
    variance = float(centred @ centred) / (count - 1) if count > 1 else math.nan
    return Measure(mean, math.sqrt(variance / count))


def proportion_of(count: int, total: int) -> Measure:
    """A share. Its error is half of Wilson's interval at one standard error, so it is never 0."""
    p = count / total
    return Measure(p, math.sqrt(total * p * (1 - p) + 0.25) / (total + 1))


class Metric(ABC):
    """A performance measure, such as the bias. Most are written with `@simstudy.metric`."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that a row must have."""
        return ("estimate",)

    @property
    def paired(self) -> bool:
        """Whether it compares with the reference estimator, replicate by replicate."""
        return False

    @property
    def proportion(self) -> bool:
        """Whether its value is a share of the replicates."""
        return False

    @property
    def least(self) -> int:
        """The fewest rows that it can be computed on."""
        return 1

    @abstractmethod
    def compute(self, rows: Rows) -> Measure:
        """Its value and Monte Carlo error."""


@attrs.frozen
class Hidden:
    """What a replicate's estimators could not see.

    `hidden["y0"]` is one of the generator's latent columns, `(n,)` or `(n, width)`: a potential
    outcome, a conditional mean, the propensity, a hidden variable or a constant.
    """

    _batch: Batch
    _position: int
    _fresh: Callable[[int], Dataset]
    _rows: BoolArray | slice = slice(None)

    def __contains__(self, name: str) -> bool:
        return name in self._batch.schema.latent

    def __getitem__(self, name: str) -> FloatArray:
        values = self._batch.reveal(name)[..., self._position, :]
        return np.array(values.T[self._rows])

    def fresh(self, n: int) -> Dataset:
        """New rows from this replicate's law, the same for every estimator."""
        return self._fresh(n)


class Score(ABC):
    """A judgement of one fit, made in the worker. Most are written with `@simstudy.score`."""

    @abstractmethod
    def compute(self, extra: Any, hidden: Hidden) -> float | None:
        """Judge one fit's `extra` output. None means that the score does not apply to it."""
