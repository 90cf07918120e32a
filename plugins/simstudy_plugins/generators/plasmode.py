"""The `plasmode` generator: real covariates, with the treatment and outcome drawn anew.

Keeping the observed treatment would make it a fixed function of the covariate row, and sound
estimators would look bad.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import attrs
import numpy as np

from simstudy.expressions import Expression, batch_scope, column_value, normal_quantile
from simstudy.interfaces import (
    Array,
    Batch,
    Between,
    Column,
    Fitted,
    Genuine,
    InputError,
    Learner,
    PrepareContext,
    Sampler,
    Schema,
    under,
)
from simstudy.tables import require_complete
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler, Support
from simstudy_plugins.causal.nuisance import (
    FLEXIBLE_CLIP,
    FLEXIBLE_FOLDS,
    Nuisance,
    outcome_features,
)
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.genuine import TableOptions
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics.noise import Noise


@attrs.frozen(kw_only=True, slots=False)
class Plasmode(TableOptions, Adjustable):
    """Covariate rows of a table, with treatment and outcome from fitted or declared models.

    `propensity` and `outcome_mean` declare a model in place of fitting it. A continuous
    outcome's noise is normal with `outcome_sd`, or else drawn from its arm's residuals.
    """

    propensity_model: Learner = Glm()
    outcome_model: Learner = Glm()
    pooled: bool = False
    propensity: Expression | None = None
    outcome_mean: Expression | None = None
    outcome_sd: Annotated[float, Between(0)] | None = None

    def prepare(self, context: PrepareContext) -> Sampler:
        genuine, notes = self.genuine(context)
        table = attrs.evolve(genuine.train, streams=context.streams("plasmode"))
        schema = table.schema
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        require_complete(self.data, table, list(schema.columns))
        if not schema.columns[treatment].is_binary:
            raise InputError(f'the treatment "{treatment}" must have two values', "treatment")
        if len(schema.columns[outcome].labels) > 2:
            raise InputError(f'the outcome "{outcome}" must be numbers, or two values', "outcome")
        with np.errstate(all="ignore"):
            if self.propensity_model.flexible or self.outcome_model.flexible:
                fitted = context.fit(self, lambda _: self._fit(table))
            else:
                fitted = self._fit(table)
        return _PlasmodeSampler(
            genuine, fitted.arrays, self.outcome_sd, notes + fitted.facts["notes"]
        )

    def _fit(self, table: Batch) -> Fitted:
        schema = table.schema
        nuisance = Nuisance(table, schema.covariates, pooled=self.pooled, lenient=True)
        features = outcome_features(schema, schema.covariates, self.pooled)
        treated = table.role("treatment")[0] == 1
        is_binary = schema.columns[schema.role("outcome")].is_binary
        if treated.all() or not treated.any():
            raise InputError("everyone has the same treatment", "treatment")
        if self.propensity:
            propensity = _declared("propensity", self.propensity, table, None, is_share=True)
        else:
            with under("propensity_model"):
                self.propensity_model.columns(schema, schema.covariates, schema.role("treatment"))
            clip = FLEXIBLE_CLIP * self.propensity_model.flexible
            propensity = np.clip(
                nuisance.propensity(self.propensity_model).values[0][0], clip, 1 - clip
            )
        arrays = {"propensity": propensity}
        for arm in (0, 1):
            if self.outcome_mean:
                mean = held_out = _declared(
                    "outcome_mean", self.outcome_mean, table, arm, is_binary
                )
            else:
                with under("outcome_model"):
                    self.outcome_model.columns(schema, features, schema.role("outcome"))
                mean = held_out = nuisance.outcome_mean(self.outcome_model, arm).values[0][0]
                if self.outcome_model.flexible and not is_binary:
                    # A flexible model's residuals on its own training rows are too small.
                    crossed = attrs.evolve(nuisance, folds=FLEXIBLE_FOLDS)
                    held_out = crossed.outcome_mean(self.outcome_model, arm).values[0][0]
            residuals = np.sort((table.role("outcome")[0] - held_out)[treated == arm])
            arrays |= {f"mean{arm}": mean, f"residuals{arm}": residuals - residuals.mean()}
        if failure := nuisance.status.failures.get(0):
            raise InputError(f"the models cannot be fitted: {failure}")
        return Fitted(arrays, {"notes": list(nuisance.status.warnings.values())})


def _declared(
    key: str, expression: Expression, table: Batch, arm: int | None, is_share: bool
) -> Array:
    names, treatment = list(table.schema.covariates), table.schema.role("treatment")
    with under(key):
        expression.reads(names if arm is None else [*names, treatment])
        value = expression.evaluate(batch_scope(table.setting({treatment: arm or 0})))
        if value.ndim > 2 or not np.isfinite(value).all():
            raise InputError(f'"{key}" must be one finite number for every row')
        if is_share and ((value < 0) | (value > 1)).any():
            raise InputError(f'"{key}" must be between 0 and 1')
    return np.broadcast_to(value, (1, table.n))[0].copy()


class _PlasmodeSampler(LawSampler):
    def __init__(
        self, genuine: Genuine, arrays: dict[str, Array], sd: float | None, notes: list[str]
    ) -> None:
        self.genuine, self.table = genuine, genuine.train
        self.arrays, self.sd, self.notes = arrays, sd, notes
        self.size = self.period = self.table.n
        schema = self.table.schema
        is_binary = schema.columns[schema.role("outcome")].is_binary
        self.support = BINARY if is_binary else Support()
        types = {**schema.columns, **({} if is_binary else {schema.role("outcome"): Column()})}
        self._schema = Schema(types, schema.roles, COUNTERFACTUALS)

    @property
    def schema(self) -> Schema:
        return self._schema

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> PotentialOutcomes:
        return _PlasmodeOutcomes(self, noise)


class _PlasmodeOutcomes(PotentialOutcomes):
    def __init__(self, law: _PlasmodeSampler, noise: Noise) -> None:
        self.law, self.noise = law, noise
        self.rows = noise.rows(law.table.n)

    @cached_property
    def propensity(self) -> Array:
        return self.law.arrays["propensity"].take(self.rows)

    def mean(self, arm: int) -> Array:
        return self.law.arrays[f"mean{arm}"].take(self.rows)

    def outcome(self, arm: Array) -> Array:
        if np.ndim(arm):
            return np.where(arm, self.outcome(1), self.outcome(0))
        if self.law.support == BINARY:
            return (self.noise.uniform("outcome") >= 1 - self.mean(arm)).astype(float)
        if self.law.sd is not None:
            return self.mean(arm) + self.law.sd * self.outcome_scores()[0]
        residuals = self.law.arrays[f"residuals{arm}"]
        ranks = (self.noise.uniform("outcome") * len(residuals)).astype(np.intp)
        return self.mean(arm) + residuals.take(ranks)

    def outcome_scores(self) -> tuple[Array, Array]:
        score = normal_quantile(self.noise.uniform("outcome"))
        return score, score

    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        schema, table = self.law.schema, self.law.table
        drawn = {schema.role("treatment"): treatment, schema.role("outcome"): outcome}
        return {name: table[name][0].take(self.rows) for name in schema.covariates} | drawn

    def baseline(self, name: str) -> Any:
        if name not in self.law.schema.covariates:
            raise KeyError(name)
        return column_value(self.law.schema, name, self.law.table[name][0].take(self.rows))
