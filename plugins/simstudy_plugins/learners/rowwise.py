"""Learners that fit one replicate at a time, as other libraries' models do."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Batch,
    FitStatus,
    Learner,
    Prediction,
    Problem,
    warning_text,
)

Predictor = Callable[[Array], Array]


class RowwiseLearner(Learner):
    @abstractmethod
    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        """From `(n, p)` features to a function that gives conditional means."""

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> Array:
        return batch.shared(("matrix", features), lambda: batch.matrix(features))

    def predict(self, problem: Problem) -> Prediction:
        batch, status = problem.batch, FitStatus()
        own = self.matrix(batch, problem.features)
        others = [self.matrix(batch.setting(each), problem.features) for each in problem.settings]
        values = [np.full(batch.shape, np.nan) for _ in others]
        for row in range(len(batch)):
            train = slice(None) if problem.train is None else problem.train[row] > 0
            wanted = slice(None) if problem.wanted is None else problem.wanted[row]
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    x, y = own[row].T[train].copy(), batch[problem.response][row][train].copy()
                    predictor = self._fitted(x, y, problem.is_binary, problem.streams.seed(row))
                    for value, other in zip(values, others):
                        if len(at := other[row].T[wanted].copy()):
                            value[row, wanted] = predictor(at)
                except Exception as error:
                    status.fail_with(row, error)
            if caught:
                status.warnings[row] = warning_text(caught)
        return Prediction(values, status)

    def _fitted(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        if not len(y):
            raise ValueError("there are no rows to learn from")
        if not x.shape[1] or y.min() == y.max():
            return lambda _: y.mean()
        return self.fit(x, y, is_binary, seed)


@attrs.frozen
class Mean(RowwiseLearner):
    """The response's mean, whatever the covariates."""

    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        return lambda _: y.mean()


def standardiser(x: Array) -> Predictor:
    centre, sd = x.mean(axis=0), x.std(axis=0)
    return lambda other: (other - centre) / np.where(sd > 1e-13 * np.abs(centre), sd, np.inf)
