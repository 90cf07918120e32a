"""Nuisance fits, made once a block and shared by every estimator that asks for the same one."""

from __future__ import annotations

from typing import Any

import attrs

from simstudy.interfaces import Array, Batch, FitStatus, Learner, Prediction, Problem, Schema
from simstudy_plugins.numerics.folds import assign_folds, cross_fit

FLEXIBLE_FOLDS, FLEXIBLE_CLIP = 5, 0.01


def in_arm(batch: Batch, arm: int) -> Array:
    treatment = batch.role("treatment")
    return treatment if arm else batch.shared("untreated", lambda: 1 - treatment)


def outcome_features(schema: Schema, covariates: tuple[str, ...], pooled: bool) -> tuple[str, ...]:
    return (*covariates, schema.role("treatment")) if pooled else covariates


@attrs.frozen
class Nuisance:
    """`status` gathers the troubles of each fit that is asked for. `repeat` names the folds.

    With `shares`, each row weighs that much in the fits, and `weighting` names those weights.
    """

    batch: Batch
    covariates: tuple[str, ...]
    folds: int = 1
    repeat: int = 0
    pooled: bool = False
    lenient: bool = False
    status: FitStatus = attrs.field(factory=FitStatus)
    shares: Array | None = None
    weighting: str = ""

    def fold_of(self) -> Array:
        batch, schema = self.batch, self.batch.schema
        name = schema.role("treatment")
        strata = batch[name] if schema.columns[name].is_binary else None
        key = "folds", self.folds, self.repeat
        return batch.shared(
            key, lambda: assign_folds(batch, self.folds, batch.streams.child(*key), strata)
        )

    def propensity(self, learner: Learner) -> Prediction:
        """The mean of the treatment given the covariates, before any clipping."""
        return self._fit("propensity model", learner, self.covariates, "treatment")

    def marginal_outcome(self, learner: Learner) -> Prediction:
        """The mean of the outcome given the covariates alone."""
        return self._fit("outcome model", learner, self.covariates, "outcome")

    def outcome_mean(self, learner: Learner, arm: int) -> Prediction:
        treatment = self.batch.schema.role("treatment")
        if not self.pooled:
            title = f"outcome model of the {'treated' if arm else 'controls'}"
            return self._fit(
                title, learner, self.covariates, "outcome", arm, within={treatment: arm}
            )
        features = outcome_features(self.batch.schema, self.covariates, pooled=True)
        settings = {treatment: 0}, {treatment: 1}
        both = self._fit("pooled outcome model", learner, features, "outcome", settings=settings)
        joint = both.influence
        influence = joint and (lambda slopes: joint([None, *slopes] if arm else [*slopes, None]))
        return Prediction([both.values[arm]], both.status, influence)

    def _fit(
        self,
        title: str,
        learner: Learner,
        features: tuple[str, ...],
        role: str,
        arm: int | None = None,
        **more: Any,
    ) -> Prediction:
        batch = self.batch
        name = title, features, self.folds, self.repeat if self.folds > 1 or learner.flexible else 0

        def compute() -> Prediction:
            train = self.shares
            if arm is not None:
                train = in_arm(batch, arm) if train is None else train * in_arm(batch, arm)
            streams = batch.streams.child(*name, type(learner).__name__)
            response = batch.schema.role(role)
            problem = Problem(
                batch, features, response, streams, train, lenient=self.lenient, **more
            )
            if self.folds == 1:
                return learner.predict(problem)
            return cross_fit(learner, problem, self.fold_of(), self.folds)

        prediction = batch.shared((name, repr(learner), self.lenient, self.weighting), compute)
        self.status.include(prediction.status, f"{title}: ")
        return prediction
