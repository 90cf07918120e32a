"""Learners: regressions that estimators, generators and criteria call on."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import attrs

from simstudy.data import Array, Batch, FitStatus, Schema
from simstudy.streams import Streams


@attrs.frozen(eq=False)
class Problem:
    """Predict `response` from `features`, for every row of each replicate.

    `train` weighs the rows to learn from, `(replicates, n)`; None means all. There is one
    prediction for each of `settings`, which fix columns at constants. `within` says what all
    the training rows have in common, such as their arm. `lenient` turns separation and a
    singular design into warnings. Where `wanted` marks some rows, the rest may be left NaN.
    """

    batch: Batch
    features: tuple[str, ...]
    response: str
    streams: Streams
    train: Array | None = None
    settings: tuple[Mapping[str, float], ...] = ({},)
    within: Mapping[str, float] = attrs.field(factory=dict)
    lenient: bool = False
    wanted: Array | None = None

    @property
    def is_binary(self) -> bool:
        return self.batch.schema.columns[self.response].is_binary


@attrs.frozen(eq=False)
class Prediction:
    """Conditional means, `(replicates, n)`, for each setting.

    `influence`, where the learner has one, takes the derivatives of a sum in each prediction
    and gives each row's first-order effect on that sum through the fitted coefficients.
    """

    values: Sequence[Array]
    status: FitStatus = attrs.field(factory=FitStatus)
    influence: Callable[[Sequence[Array]], Array] | None = None


class Learner(ABC):
    #: A flexible learner is cross-fitted, and its propensities clipped, by default.
    flexible: ClassVar[bool] = True
    #: Whether its predictions come with an `influence`, and `train` may be any weights.
    parametric: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """Its name, for the list of what a study resolved."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def predict(self, problem: Problem) -> Prediction: ...

    def load(self) -> None:
        """Import slow libraries, before any fit is timed."""
        return

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The columns that it learns from. Raise `InputError` if it cannot take these data."""
        return features
