"""Learners: regressions that estimators, generators and criteria call on."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from simstudy.data import Batch, BoolArray, Column, FitStatus, FloatArray, Schema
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

    @property
    def class_count(self) -> int:
        """The number of the response's labels, which is 0 unless it is a category."""
        return len(self.batch.schema.columns[self.response].labels)

    def of_class(self, code: int) -> Problem:
        """The binary problem of whether a row is in one class of a categorical response."""
        batch, name = self.batch, self.response
        schema = attrs.evolve(
            batch.schema, columns={**batch.schema.columns, name: Column("binary")}
        )
        columns = {**batch.columns, name: (batch[name] == code).astype(float)}
        binary = attrs.evolve(batch, schema=schema, columns=columns)
        return attrs.evolve(self, batch=binary, streams=self.streams.child("class", code))


@attrs.frozen(eq=False)
class Prediction:
    """A learner's answer to a `Problem`.

    Attributes:
        values: A list of the conditional means, `(replicates, n)`, one for each of the problem's
            settings.
        status: The replicates that failed or warned, and why.
        influence: For a `parametric` learner. It takes the derivatives of a sum in each of
            `values`, or None for one that the sum does not use. It gives each row's first-order
            effect on that sum through the fitted coefficients, `(replicates, n)`. With
            estimating equations sum_i psi_i(beta) = 0, that is d' B^-1 psi_i, where d is the
            sum's gradient in beta and B = -sum_i d psi_i / d beta. Nothing is divided by n, and
            psi_i includes the row's weight in `train`.
    """

    values: Sequence[FloatArray]
    status: FitStatus = attrs.field(factory=FitStatus)
    influence: Callable[[Sequence[FloatArray | None]], FloatArray] | None = None


class Learner(ABC):
    """A regression method, such as a `propensity_model` or an `outcome_model`.

    Subclass it as a frozen attrs class, whose fields are its options, and write `predict`. To fit
    one data set at a time, subclass `simstudy_plugins.learners.RowwiseLearner` instead.

    Two class attributes say how estimators treat it. A model such as `glm` reverses both.

    Attributes:
        flexible: True by default: it is cross-fitted, and its propensities are clipped, unless
            the study says otherwise.
        parametric: False by default. If True, its `Prediction` must have an `influence`, which
            sandwich errors need, and it must allow for any weights in `Problem.train`.
    """

    flexible: ClassVar[bool] = True
    parametric: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """Its name, for the list of what a study resolved."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def predict(self, problem: Problem) -> Prediction:
        """Fit each replicate on its training rows, and predict all of its rows."""

    def predict_classes(self, problem: Problem) -> Prediction:
        """The chance of each class of a response with several, such as arms, as the `values`.

        By default `predict` gives p_k for each class against the rest, and class k has the chance
        g_k = p_k / sum(p). The rows are as observed: the problem has no settings.
        """
        fits = [self.predict(problem.of_class(code)) for code in range(problem.class_count)]
        total = np.sum([fit.values[0] for fit in fits], axis=0)
        chances = [fit.values[0] / total for fit in fits]
        status = FitStatus()
        for fit in fits:
            status.include(fit.status)
        influences = [fit.influence for fit in fits if fit.influence is not None]

        def influence(slopes: Sequence[FloatArray | None]) -> FloatArray:
            in_chances = [np.zeros(total.shape) if slope is None else slope for slope in slopes]
            mean_slope = np.sum([slope * g for slope, g in zip(in_chances, chances)], axis=0)
            effect = np.zeros(total.shape)
            for through_fit, slope in zip(influences, in_chances):
                effect += through_fit([(slope - mean_slope) / total])
            return effect

        return Prediction(chances, status, influence if influences else None)

    def load(self) -> None:
        """Import slow libraries, before any fit is timed."""
        return

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The columns that it learns from. Raise `InputError` if it cannot take these data."""
        return features
