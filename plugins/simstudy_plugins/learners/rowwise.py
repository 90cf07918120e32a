"""Learners that fit one replicate at a time, as other libraries' models do."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    FitStatus,
    FloatArray,
    Learner,
    Prediction,
    Problem,
    cached_on_batch,
    warning_text,
)

#: A fitted model: from the features of any m rows, `(m, p)`, to their conditional means, `(m,)`.
Predictor = Callable[[FloatArray], FloatArray]
#: A function with the arguments of `RowwiseLearner.fit`.
Fitter = Callable[[FloatArray, FloatArray, bool, int], Predictor]

#: A column whose standard deviation is this small beside its mean is constant but for rounding.
_CONSTANT = 1e-13
#: How far rounding may take a probability outside [0, 1].
_ROUNDING = 1e-6


class RowwiseLearner(Learner):
    """A learner that is fitted to one replicate at a time. A subclass writes only `fit`.

    Its attrs fields are its options:

        @attrs.frozen
        class Neighbours(RowwiseLearner):
            '''The mean response of the k nearest rows.'''

            k: int = 10

            def fit(self, x, y, is_binary, seed):
                tree = scipy.spatial.KDTree(x)
                return lambda new: y[tree.query(new, range(1, self.k + 1))[1]].mean(axis=1)

    This class picks the training rows, such as one arm outside one fold, and asks for the
    predictions. An exception fails only its own replicate, and warnings are recorded. It gives
    no `influence`, so it can't be `parametric`: `g_computation` then needs `resamples`.
    """

    @abstractmethod
    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Learn E(y | x) from one replicate's training rows.

        It is not called where there is no feature or `y` is constant: the mean is predicted.

        Args:
            x: The features, `(n, p)`, in their own units and with no intercept. A category is an
                indicator for each label but the first.
            y: The response, `(n,)`.
            is_binary: Whether `y` is 0 or 1. The predictions must then be probabilities.
            seed: For anything random, so that the fit can be repeated.

        Returns:
            A function from the features of any m rows, `(m, p)`, to predictions, `(m,)`.
        """

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> FloatArray:
        """The numbers that `fit` learns from, for the whole block, `(replicates, p, n)`."""
        return _feature_matrix(batch, features)

    def predict(self, problem: Problem) -> Prediction:
        """Fit each replicate in turn, and predict its wanted rows at each setting."""
        return self.predict_with(self.fit, problem)

    def predict_with(self, fit: Fitter, problem: Problem) -> Prediction:
        """As `predict`, with another function in place of `fit`."""
        batch, features = problem.batch, problem.features
        observed = self.matrix(batch, features)
        at_settings = [
            self.matrix(batch.setting(setting), features) for setting in problem.settings
        ]
        values = [np.full(batch.shape, np.nan) for _ in problem.settings]
        status = FitStatus()
        for replicate in range(len(batch)):
            wanted = slice(None) if problem.wanted is None else problem.wanted[replicate]
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    predictor = _fit_replicate(fit, problem, observed, replicate)
                    for predictions, matrix in zip(values, at_settings):
                        x = matrix[replicate].T[wanted].copy()
                        if len(x):
                            predictions[replicate, wanted] = _predicted(predictor, x, problem)
                except Exception as error:
                    status.fail_with(replicate, error)
            if caught:
                status.warnings[replicate] = warning_text(caught)
        return Prediction(values, status)


def _fit_replicate(fit: Fitter, problem: Problem, matrix: FloatArray, replicate: int) -> Predictor:
    train = slice(None) if problem.train is None else problem.train[replicate] > 0
    # These are copies because a user's model may write to its input, and the block is shared.
    x = matrix[replicate].T[train].copy()
    y = problem.batch[problem.response][replicate][train].copy()
    if not len(y):
        raise ValueError("there are no rows to learn from")
    if not x.shape[1] or y.min() == y.max():
        return _mean_predictor(y)
    return fit(x, y, problem.is_binary, problem.streams.seed(replicate))


def _predicted(predictor: Predictor, x: FloatArray, problem: Problem) -> FloatArray:
    """The predictions for the rows `x`, `(m, p)`, checked to be what `fit` promises."""
    if not callable(predictor):
        raise TypeError('"fit" must return a function from new rows to their predictions')
    means = np.asarray(predictor(x), dtype=float)
    if means.shape not in ((), (len(x),)):
        raise ValueError(f"the predictions for {len(x)} rows are {means.shape}, not ({len(x)},)")
    if problem.is_binary and ((means < -_ROUNDING) | (means > 1 + _ROUNDING)).any():
        message = "a predicted probability is outside [0, 1]; clip it where is_binary is true"
        warnings.warn(message, stacklevel=1)
    return means


@cached_on_batch
def _feature_matrix(batch: Batch, features: tuple[str, ...]) -> FloatArray:
    return batch.matrix(features)


def _mean_predictor(y: FloatArray) -> Predictor:
    return lambda new: np.full(len(new), y.mean())


@attrs.frozen
class Mean(RowwiseLearner):
    """The response's mean, whatever the covariates."""

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Predict the mean of `y` for every row."""
        return _mean_predictor(y)


def standardiser(x: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """A function that standardises rows, `(m, p)`, by the means and SDs of `x`, `(n, p)`.

    A column that is constant in `x` becomes 0.
    """
    centre, sd = x.mean(axis=0), x.std(axis=0)
    scale = np.where(sd > _CONSTANT * np.abs(centre), sd, np.inf)
    return lambda new: (new - centre) / scale


def response_scale(y: FloatArray, is_binary: bool) -> tuple[float, float]:
    """The mean and SD that standardise a response. A binary one stays 0 or 1."""
    if is_binary:
        return 0.0, 1.0
    return float(y.mean()), float(y.std())


def fit_standardised(
    fit: Callable[[FloatArray, FloatArray], Predictor],
    x: FloatArray,
    y: FloatArray,
    is_binary: bool,
) -> Predictor:
    """Call `fit` on standardised `x`, `(n, p)`, and `y`, `(n,)`, and predict in the first units.

    A binary response stays 0 or 1.
    """
    standardise = standardiser(x)
    centre, sd = response_scale(y, is_binary)
    predictor = fit(standardise(x), (y - centre) / sd)
    return lambda new: centre + sd * predictor(standardise(new))
