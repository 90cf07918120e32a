"""Bayesian g-computation: a causal estimand as a function of the outcome model's parameters.

At each point, the likelihood gives every row's mean outcome q(a) in each arm, and the estimand is
a contrast of their averages. The covariates' own distribution is unknown too. Under the Bayesian
bootstrap of the rows (Rubin, 1981), an average with influence values phi has the variance

    sum phi^2 / (n (n + 1))

and a normal term of that variance is added, unless the estimand is of the sample itself.
"""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, InputError, IntArray, Schema
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.model import Model, all_arguments_of, distribution_of
from simstudy_plugins.bayes.points import normal_scores
from simstudy_plugins.bayes.quantities import Quantity
from simstudy_plugins.causal.arms import has_arms, treated_code
from simstudy_plugins.causal.estimands import (
    CausalEstimand,
    Population,
    causal_value,
    population_weights,
)
from simstudy_plugins.causal.target import in_arm

#: Those that an outcome model alone determines.
_POPULATIONS = (
    Population.EVERYONE,
    Population.TREATED,
    Population.SAMPLE,
    Population.SAMPLE_COVARIATES,
)


@attrs.frozen
class CausalEffect(Quantity):
    """A causal estimand, by g-computation from the outcome's likelihood."""

    estimand: CausalEstimand

    def check(self, model: Model, schema: Schema) -> None:
        """Raise `InputError` unless the model can estimate it on such data."""
        name, population = self.estimand.name, self.estimand.population
        if population not in _POPULATIONS:
            cause = f'g-computation cannot estimate "{name}", which is over {population.value}'
            raise InputError(f'{cause}; ask for "ate" or "att"', "estimand")
        likelihood = model.likelihood.get(schema.role("outcome"))
        treatment = schema.role("treatment")
        if likelihood is None or treatment not in model.inputs_of(likelihood):
            cause = "g-computation needs an outcome's likelihood that uses the treatment"
            raise InputError(cause, "estimand")
        if population is Population.TREATED and not has_arms(schema):
            raise InputError(f'"{name}" needs a treatment with two values', "estimand")
        modelled_inputs = model.inputs_of(likelihood) & model.likelihood.keys()
        if mediators := modelled_inputs - {treatment, *schema.covariates}:
            raise InputError(f'g-computation cannot hold "{min(mediators)}" fixed', "estimand")

    def at(self, posterior: LogPosterior, points: FloatArray, positions: IntArray) -> FloatArray:
        """A draw of the effect at each point, `(replicates, draws)`. At a lone point, its mean."""
        values = np.empty(points.shape[:2])
        # The bootstrap's noise is fixed too, in an order unrelated to the points'.
        noise = np.random.default_rng(0).permutation(normal_scores(points.shape[1]))
        for replicates, draws in posterior.chunks(points.shape):
            rows = self._fitted_rows(posterior, points[replicates, draws], positions[replicates])
            effect = causal_value(self.estimand, rows, _average)[..., 0]
            if not self.estimand.population.is_sample:
                effect = effect + self._bootstrap_sd(rows) * noise[draws]
            values[replicates, draws] = effect
        return values

    def _fitted_rows(
        self, posterior: LogPosterior, points: FloatArray, positions: IntArray
    ) -> _FittedRows:
        batch = posterior.batch
        likelihood = posterior.model.likelihood[batch.schema.role("outcome")]
        mean_of = distribution_of(likelihood).mean
        if mean_of is None:
            raise InputError("the outcome's distribution has no mean")
        treated = treated_code(self.estimand, batch.schema)
        means = {}
        for arm in self.estimand.contrast.arms:
            intervention = {batch.schema.role("treatment"): treated if arm else 0}
            scope = posterior.scope(points, positions, intervention=intervention)
            mean = mean_of(**all_arguments_of(likelihood, scope))
            means[arm] = np.broadcast_to(mean, (*points.shape[:2], batch.n))
        return _FittedRows(means, in_arm(batch, treated)[positions, None])

    def _bootstrap_sd(self, rows: _FittedRows) -> FloatArray:
        contrast = self.estimand.contrast
        weights = population_weights(self.estimand.population, rows)
        outcomes = [rows.outcome_under(arm) for arm in contrast.arms]
        means = [_average(outcome, weights) for outcome in outcomes]
        influence: FloatArray = np.zeros(outcomes[0].shape)
        for slope, outcome, mean in zip(contrast.gradient(*means), outcomes, means):
            influence += slope * (outcome - mean)
        if weights is not None:
            influence *= weights / weights.mean(axis=-1, keepdims=True)
        n = influence.shape[-1]
        variance: FloatArray = np.vecdot(influence, influence) / (n * (n + 1))
        return np.sqrt(variance)


@attrs.frozen(eq=False)
class _FittedRows:
    """The sample's rows as `causal.estimands.Individuals`, `(replicates, draws, n)`."""

    means: dict[int, FloatArray]
    treatment: FloatArray

    def outcome_under(self, arm: int) -> FloatArray:
        return self.means[arm]

    def treated(self) -> FloatArray:
        return self.treatment

    def overlap(self) -> FloatArray:
        raise InputError("an outcome model has no propensity")

    def cluster_size(self) -> FloatArray:
        raise InputError("the model does not allow for clusters")


def _average(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    """The mean over rows, `(replicates, draws, 1)`."""
    if weights is not None:
        values = weights / weights.mean(axis=-1, keepdims=True) * values
    mean: FloatArray = values.mean(axis=-1, keepdims=True)
    return mean
