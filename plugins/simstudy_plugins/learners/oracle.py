"""The `oracle` learner."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, InputError, Learner, Prediction, Problem, Schema


@attrs.frozen
class Oracle(Learner):
    """The generator's true propensity or conditional mean, given hidden variables too."""

    flexible: ClassVar[bool] = False
    parametric: ClassVar[bool] = True

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """It reads no column. Raise `InputError` if the generator does not know the truth."""
        if response == schema.roles.get("treatment"):
            latent, description = "propensity0" if schema.arms else "propensity", "propensity"
        else:
            latent, description = "mean0", "conditional means"
        if latent not in schema.latent:
            raise InputError(
                f'"oracle" needs the true {description}, '
                "which this generator does not know (as with a mediator, or a table alone)"
            )
        return ()

    def predict(self, problem: Problem) -> Prediction:
        """The true values at each setting. Nothing is fitted, so no row has any influence."""
        values = [_true_mean(problem, setting) for setting in problem.settings]
        return Prediction(values, influence=lambda slopes: np.zeros(problem.batch.shape))

    def predict_classes(self, problem: Problem) -> Prediction:
        """The true chance of each arm."""
        values = [problem.batch.reveal(f"propensity{arm}") for arm in range(problem.class_count)]
        return Prediction(values, influence=lambda slopes: np.zeros(problem.batch.shape))


def _true_mean(problem: Problem, setting: Mapping[str, float]) -> FloatArray:
    """P(A = 1 | W), E(Y | A = a, W) or E(Y | W), as the problem asks, `(replicates, n)`."""
    batch = problem.batch
    treatment = batch.schema.role("treatment")
    if problem.response == treatment:
        return batch.reveal("propensity")
    arm = setting.get(treatment, problem.within.get(treatment))
    if arm is not None:
        return batch.reveal(f"mean{arm:.0f}")
    control, treated = batch.reveal("mean0"), batch.reveal("mean1")
    return control + batch.reveal("propensity") * (treated - control)
