"""Metrics, which summarise a scenario's rows, and scores, which judge one fit."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from simstudy.data import Array, Batch, Dataset


def _column(name: str) -> Any:
    return property(lambda rows: rows[name])


@attrs.frozen(eq=False, slots=False)
class Rows:
    """One estimator's successful rows for one scenario and estimand, as arrays.

    `rows["name"]` is any column, a diagnostic included. `reference` holds the reference
    estimator's rows for the same replicates, for a metric that is `paired`.
    """

    columns: Mapping[str, Array]
    failed: int = 0
    alpha: float = 0.05
    reference: Rows | None = None

    replicate, estimate, se = _column("replicate"), _column("estimate"), _column("se")
    truth, truth_se, p_value = _column("truth"), _column("truth_se"), _column("p_value")
    lower, upper, seconds = _column("lower"), _column("upper"), _column("seconds")

    def __len__(self) -> int:
        return len(self.replicate)

    def __getitem__(self, name: str) -> Array:
        if name in self.columns:
            return self.columns[name]
        return np.broadcast_to(np.nan, len(self))

    @cached_property
    def error(self) -> Array:
        """The estimate minus the truth, or the estimate itself where no truth is known."""
        return self.estimate if np.isnan(self.truth).all() else self.estimate - self.truth

    def take(self, index: Array) -> Rows:
        columns = {name: values[index] for name, values in self.columns.items()}
        reference = None if self.reference is None else self.reference.take(index)
        return Rows(columns, self.failed, self.alpha, reference)


class Measure(NamedTuple):
    value: float
    mcse: float


def mean_of(values: Array) -> Measure:
    """A mean, with its standard error."""
    count = len(values)
    mean = float(values.sum()) / count
    centred = values - mean
    variance = float(centred @ centred) / (count - 1) if count > 1 else math.nan
    return Measure(mean, math.sqrt(variance / count))


class Metric(ABC):
    """`needs` names the columns that a row must have, and `least` how many rows it takes."""

    needs: tuple[str, ...] = ("estimate",)
    paired: bool = False
    proportion: bool = False
    least: int = 1

    @abstractmethod
    def compute(self, rows: Rows) -> Measure: ...


@attrs.frozen
class Hidden:
    """What a replicate's estimators could not see."""

    _batch: Batch
    _position: int
    _fresh: Callable[[int], Dataset]

    def __contains__(self, name: str) -> bool:
        return name in self._batch.schema.latent

    def __getitem__(self, name: str) -> Array:
        """`y0`, `y1`, `mean0`, `mean1`, `propensity`, a hidden variable or a constant."""
        return np.array(self._batch.reveal(name)[..., self._position, :].T)

    def fresh(self, n: int) -> Dataset:
        """New rows from this replicate's law, the same for every estimator."""
        return self._fresh(n)


class Score(ABC):
    @abstractmethod
    def compute(self, extra: Any, hidden: Hidden) -> float | None:
        """Judge one fit's `extra` output. None means that the score does not apply to it."""
