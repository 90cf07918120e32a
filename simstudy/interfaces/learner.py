"""Learners: regressions that estimators, generators and criteria call on."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import attrs

from simstudy.data import Batch, BoolArray, FitStatus, FloatArray, Schema
from simstudy.streams import Streams


@attrs.frozen(eq=False)
class Problem:
    """A regression to fit in each replicate of a block, and to predict for each of its rows.

    Attributes:
        batch: The data. `batch.matrix(features)` is `(replicates, p, n)`, with no intercept, and
            `batch[response]` is `(replicates, n)`.
        features: The columns to predict from.
        response: The column to predict.
        streams: The learner's own random stream for each replicate.
        train: Each row's weight in the fit, `(replicates, n)`, or None if all weigh 1. It is 0
            for the other arm and the held-out fold, and 1 otherwise unless the learner is
            `parametric`.
        settings: One prediction is wanted for each, at the rows of `batch.setting(each)`.
        within: What all the training rows have in common, such as `{"A": 1}`.
        lenient: Whether separation and a singular design warn, and do not fail.
        wanted: The rows whose predictions will be read, `(replicates, n)`, or None for all.
    """

    batch: Batch
    features: tuple[str, ...]
    response: str
    streams: Streams
    train: FloatArray | None = None
    settings: tuple[Mapping[str, float], ...] = ({},)
    within: Mapping[str, float] = attrs.field(factory=dict)
    lenient: bool = False
    wanted: BoolArray | None = None

    @property
    def is_binary(self) -> bool:
        """Whether the response is 0 or 1, so that predictions are probabilities."""
        return self.batch.schema.columns[self.response].is_binary


@attrs.frozen(eq=False)
class Prediction:
    """A learner's answer to a `Problem`.

    Attributes:
        values: The conditional means, `(replicates, n)`, for each of the problem's settings.
        status: The replicates that failed or warned, and why.
        influence: For a `parametric` learner. It takes the derivatives of a sum in each of
            `values`, or None for one that the sum does not use. It gives each row's first-order
            effect on that sum through the fitted coefficients, `(replicates, n)`.
    """

    values: Sequence[FloatArray]
    status: FitStatus = attrs.field(factory=FitStatus)
    influence: Callable[[Sequence[FloatArray | None]], FloatArray] | None = None


class Learner(ABC):
    """A regression method, such as a `propensity_model` or an `outcome_model`.

    Subclass it as a frozen attrs class, whose fields are its options, and write `predict`. To fit
    one data set at a time, subclass `simstudy_plugins.learners.RowwiseLearner` instead.
    """

    #: A flexible learner is cross-fitted, and its propensities clipped, by default.
    flexible: ClassVar[bool] = True
    #: Whether its predictions come with an `influence`, and `Problem.train` may be any weights.
    parametric: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """Its name, for the list of what a study resolved."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def predict(self, problem: Problem) -> Prediction:
        """Fit each replicate on its training rows, and predict all of its rows."""

    def load(self) -> None:
        """Import slow libraries, before any fit is timed."""
        return

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The columns that it learns from. Raise `InputError` if it cannot take these data."""
        return features
