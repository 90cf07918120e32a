"""The `super_learner`: the best mix of other learners, by cross-validation."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Between,
    FitStatus,
    Learner,
    Prediction,
    Problem,
    Schema,
    under,
)
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.rowwise import Mean
from simstudy_plugins.learners.scikit import Network
from simstudy_plugins.learners.trees import RandomForest
from simstudy_plugins.numerics.folds import assign_folds, cross_fit

LIBRARY = (Mean(), Glm(), Glm(interactions=True, rows_per_term=3), RandomForest(), Network())


@attrs.frozen(kw_only=True)
class SuperLearner(Learner):
    """A mix of `learners`, weighted by non-negative least squares on held-out predictions.

    The default library is the mean, a GLM, a GLM with interactions, a random forest and a
    network. The weights are scaled to sum to 1, and a learner that fails gets none.
    """

    learners: tuple[Learner, ...] = LIBRARY
    folds: Annotated[int, Between(2, 1000)] = 10

    def load(self) -> None:
        for learner in self.learners:
            learner.load()

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        names: tuple[str, ...] = ()
        for index, learner in enumerate(self.learners):
            with under("learners", index):
                names += learner.columns(schema, features, response)
        return names

    def predict(self, problem: Problem) -> Prediction:
        problem = attrs.evolve(problem, lenient=True)
        weights, status = self.weights(problem), FitStatus()
        status.fail(weights.sum(axis=1) == 0, "every learner of the super learner failed")
        values = [np.zeros(problem.batch.shape) for _ in problem.settings]
        for index, (learner, weight) in enumerate(zip(self.learners, weights.T)):
            if weight.any():
                part = learner.predict(attrs.evolve(problem, streams=problem.streams.child(index)))
                status.include(
                    FitStatus({i: x for i, x in part.status.failures.items() if weight[i]})
                )
                for total, piece in zip(values, part.values):
                    total += np.where(weight[:, None] > 0, weight[:, None] * piece, 0)
        return Prediction(values, status)

    def weights(self, problem: Problem) -> Array:
        """`(replicates, learners)`."""
        from scipy.optimize import nnls

        batch, response = problem.batch, problem.batch[problem.response]
        trains = np.ones(batch.shape, bool) if problem.train is None else problem.train > 0
        strata = trains * (1 + response * problem.is_binary)
        folds = assign_folds(batch, self.folds, problem.streams.child("folds"), strata)
        held_out = np.empty((len(self.learners), *batch.shape))
        for index, learner in enumerate(self.learners):
            inner = attrs.evolve(problem, settings=({},), streams=problem.streams.child(index))
            part = cross_fit(learner, inner, np.where(trains, folds, -1), self.folds)
            held_out[index] = part.values[0]
            held_out[index, list(part.status.failures)] = np.nan
        weights = np.zeros((len(batch), len(self.learners)))
        for row, is_train in enumerate(trains):
            x, y = held_out[:, row, is_train].T, response[row, is_train]
            if len(y) and (usable := np.flatnonzero(np.isfinite(x).all(axis=0))).size:
                found = nnls(x[:, usable], y, maxiter=1000)[0]
                if not found.any():
                    found[((x[:, usable] - y[:, None]) ** 2).sum(axis=0).argmin()] = 1
                weights[row, usable] = found / found.sum()
        return weights
