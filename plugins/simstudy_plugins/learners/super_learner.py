"""The `super_learner`: the best mix of other learners, by cross-validation."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Between,
    BoolArray,
    FitStatus,
    FloatArray,
    Learner,
    Prediction,
    Problem,
    Schema,
    under,
)
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.network import Network
from simstudy_plugins.learners.rowwise import Mean
from simstudy_plugins.learners.trees import RandomForest
from simstudy_plugins.numerics.folds import assign_folds, cross_fit

LIBRARY = (
    Mean(),
    Glm(),
    Glm(interactions=True, rows_per_term=3),
    RandomForest(start="mean"),
    Network(),
)


@attrs.frozen(kw_only=True)
class SuperLearner(Learner):
    """A mix of `learners`, weighted by non-negative least squares on held-out predictions.

    The weights are scaled to sum to 1, and a learner that fails gets none.

    Attributes:
        learners: The library. The default is the mean, a GLM, a GLM with interactions, a random
            forest from the mean, and a network.
        folds: The number of folds that give the held-out predictions.
    """

    learners: tuple[Learner, ...] = LIBRARY
    folds: Annotated[int, Between(2, 1000)] = 10

    def load(self) -> None:
        """Import what each learner of the library needs."""
        for learner in self.learners:
            learner.load()

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The columns that any learner of the library reads."""
        names: tuple[str, ...] = ()
        for index, learner in enumerate(self.learners):
            with under("learners", index):
                names += learner.columns(schema, features, response)
        return names

    def predict(self, problem: Problem) -> Prediction:
        """Refit each learner that has a weight on all the training rows, and mix them."""
        # A separated GLM still predicts, and cross-validation will judge how well.
        problem = attrs.evolve(problem, lenient=True)
        weights = self.weights(problem)
        status = FitStatus()
        status.fail(weights.sum(axis=1) == 0, "every learner of the super learner failed")
        mixes = [np.zeros(problem.batch.shape) for _ in problem.settings]
        for index, learner in enumerate(self.learners):
            weight = weights[:, index]
            is_used = weight > 0
            if not is_used.any():
                continue
            prediction = learner.predict(_for_learner(problem, index))
            for replicate, cause in prediction.status.failures.items():
                if is_used[replicate]:
                    status.failures.setdefault(replicate, cause)
            for mix, values in zip(mixes, prediction.values):
                mix += np.where(is_used[:, None], weight[:, None] * values, 0)
        return Prediction(mixes, status)

    def weights(self, problem: Problem) -> FloatArray:
        """Each learner's weight, `(replicates, learners)`. All are 0 where every learner failed."""
        batch = problem.batch
        is_train = np.ones(batch.shape, bool) if problem.train is None else problem.train > 0
        held_out = self._held_out_predictions(problem, is_train)
        weights = np.zeros((len(batch), len(self.learners)))
        for replicate, rows in enumerate(is_train):
            response = batch[problem.response][replicate, rows]
            weights[replicate] = _mixing_weights(held_out[:, replicate, rows].T, response)
        return weights

    def _held_out_predictions(self, problem: Problem, is_train: BoolArray) -> FloatArray:
        """`(learners, replicates, n)`, at the training rows. NaN where a learner failed."""
        batch = problem.batch
        strata = is_train.astype(float)
        if problem.is_binary:
            strata *= 1 + batch[problem.response]
        folds = assign_folds(batch, self.folds, problem.streams.child("folds"), strata)
        folds = np.where(is_train, folds, -1)

        as_observed = attrs.evolve(problem, settings=({},))
        held_out = np.empty((len(self.learners), *batch.shape))
        for index, learner in enumerate(self.learners):
            prediction = cross_fit(learner, _for_learner(as_observed, index), folds, self.folds)
            held_out[index] = prediction.values[0]
            held_out[index, list(prediction.status.failures)] = np.nan
        return held_out


def _for_learner(problem: Problem, index: int) -> Problem:
    """The problem with the random streams of one learner of the library."""
    return attrs.evolve(problem, streams=problem.streams.child(index))


def _mixing_weights(predictions: FloatArray, response: FloatArray) -> FloatArray:
    """One replicate's weights, `(learners,)`, from its held-out predictions, `(n, learners)`."""
    from scipy.optimize import nnls

    weights = np.zeros(predictions.shape[1])
    is_usable = np.isfinite(predictions).all(axis=0)
    if not len(response) or not is_usable.any():
        return weights
    usable = predictions[:, is_usable]
    coefficients, _ = nnls(usable, response, maxiter=1000)
    if not coefficients.any():
        # No mix beats predicting 0, so the best single learner takes all the weight.
        squared_errors = ((usable - response[:, None]) ** 2).sum(axis=0)
        coefficients[squared_errors.argmin()] = 1
    weights[is_usable] = coefficients / coefficients.sum()
    return weights
