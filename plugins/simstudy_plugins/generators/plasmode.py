"""The `plasmode` generator: real covariates, with the treatment and outcome drawn anew.

Keeping the observed treatment would make it a fixed function of the covariate row, and sound
estimators would look bad.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

import attrs
import numpy as np

from simstudy.expressions import Categories, Expression, batch_scope, column_value, normal_quantile
from simstudy.interfaces import (
    Batch,
    Between,
    Column,
    Fitted,
    FloatArray,
    Genuine,
    InputError,
    Learner,
    PrepareContext,
    Sampler,
    Schema,
    under,
)
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.causal.arms import arm_count, has_arms
from simstudy_plugins.causal.law import BINARY, LawSampler
from simstudy_plugins.causal.nuisance import (
    FLEXIBLE_CLIP,
    FLEXIBLE_FOLDS,
    NuisanceFits,
    NuisanceOptions,
)
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes, counterfactual_names
from simstudy_plugins.generators.genuine import TableOptions
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics.noise import Noise


@attrs.frozen(kw_only=True, slots=False)
class Plasmode(TableOptions, Adjustable):
    """Covariate rows of a table, with treatment and outcome from fitted or declared models.

    Attributes:
        propensity_model: The learner that fits the chance of treatment.
        outcome_model: The learner that fits the outcome's mean.
        pooled: Fit one outcome model to all the arms, with the treatment as a feature, and not one
            to each.
        propensity: An expression of the covariates, in place of `propensity_model`. It is for
            two arms.
        outcome_mean: An expression of the covariates and the treatment, in place of
            `outcome_model`. A treatment of two numbers has the table's values in it.
        outcome_sd: The standard deviation of a continuous outcome's noise, which is then normal.
            By default the noise is drawn from the residuals of the outcome's arm.
    """

    propensity_model: Learner = Glm()
    outcome_model: Learner = Glm()
    pooled: bool = False
    propensity: Expression | None = None
    outcome_mean: Expression | None = None
    outcome_sd: Annotated[float, Between(0)] | None = None

    def prepare(self, context: PrepareContext) -> Sampler:
        """Read the table, and fit the models. A slow fit is stored."""
        genuine, notes = self.load_genuine(context)
        table = attrs.evolve(genuine.train, streams=context.streams("plasmode"))
        self._check(table)
        is_slow = self.propensity_model.flexible or self.outcome_model.flexible
        with np.errstate(all="ignore"):
            fitted = context.fit(self, lambda _: self._fit(table)) if is_slow else self._fit(table)
        notes += fitted.facts["notes"]
        return _PlasmodeSampler(genuine, fitted.arrays, self.outcome_sd, notes)

    def _check(self, table: Batch) -> None:
        schema = table.schema
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        if "event" in schema.roles:
            cause = "plasmode cannot draw a censored time; use bootstrap, or a declared law"
            raise InputError(cause, "outcome")
        self.require_complete(self.data, table)
        if not has_arms(schema):
            cause = f'the treatment "{treatment}" must have two values, or be under "categorical:"'
            raise InputError(cause, "treatment")
        if schema.arms and self.propensity:
            cause = 'one "propensity" cannot give several arms; use "propensity_model"'
            raise InputError(cause, "propensity")
        if len(schema.columns[outcome].labels) > 2:
            raise InputError(f'the outcome "{outcome}" must be numbers, or two values', "outcome")
        if table.treatment.min() == table.treatment.max():
            raise InputError("everyone has the same treatment", "treatment")

    def _fit(self, table: Batch) -> Fitted:
        """Each row's propensity and conditional means, and each arm's residuals in order."""
        nuisance = NuisanceOptions(
            propensity_model=self.propensity_model,
            outcome_model=self.outcome_model,
            pooled=self.pooled,
            folds=1,
            clip=FLEXIBLE_CLIP if self.propensity_model.flexible else 0.0,
            on_separation="warn",
        ).fit(table)
        arrays = {"propensity": self._propensity(table, nuisance)}
        for arm in range(arm_count(table.schema)):
            mean, held_out_mean = self._outcome_means(table, nuisance, arm)
            residuals = np.sort((table.outcome[0] - held_out_mean)[table.treatment[0] == arm])
            arrays[f"mean{arm}"] = mean
            arrays[f"residuals{arm}"] = residuals - residuals.mean()
        if failure := nuisance.status.failures.get(0):
            raise InputError(f"the models cannot be fitted: {failure}")
        return Fitted(arrays, {"notes": list(nuisance.status.warnings.values())})

    def _propensity(self, table: Batch, nuisance: NuisanceFits) -> FloatArray:
        """Each row's chance of treatment, `(n,)`, or of each of several arms, `(arms, n)`."""
        schema = table.schema
        if self.propensity:
            with under("propensity"):
                self.propensity.reads(schema.covariates)
                return _evaluate("propensity", self.propensity, table, is_probability=True)

        with under("propensity_model"):
            self.propensity_model.columns(schema, schema.covariates, schema.role("treatment"))
        if not schema.arms:
            return np.array(nuisance.propensity[0])
        clipped = nuisance.propensities[:, 0]
        chances: FloatArray = clipped / clipped.sum(axis=0)
        return chances

    def _outcome_means(
        self, table: Batch, nuisance: NuisanceFits, arm: int
    ) -> tuple[FloatArray, FloatArray]:
        """Each row's conditional mean in an arm, and the one to take its residual from, `(n,)`."""
        schema = table.schema
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        is_binary = schema.columns[outcome].is_binary
        if self.outcome_mean:
            with under("outcome_mean"):
                self.outcome_mean.reads([*schema.covariates, treatment])
                in_arm = table.setting({treatment: arm})
                mean = _evaluate("outcome_mean", self.outcome_mean, in_arm, is_binary)
            return mean, mean

        with under("outcome_model"):
            features = nuisance.options.outcome_features(schema)
            self.outcome_model.columns(schema, features, outcome)
        mean = nuisance.outcome_mean(arm)[0]
        if is_binary or not self.outcome_model.flexible:
            return mean, mean
        # A flexible model's residuals on its own training rows are too small.
        cross_fitted = attrs.evolve(
            nuisance, options=attrs.evolve(nuisance.options, folds=FLEXIBLE_FOLDS)
        )
        return mean, cross_fitted.outcome_mean(arm)[0]


def _evaluate(
    option: str, expression: Expression, table: Batch, is_probability: bool
) -> FloatArray:
    """A declared model's value in each row of the table, `(n,)`."""
    value = expression.evaluate(batch_scope(table))
    if value.ndim > 2 or not np.isfinite(value).all():
        raise InputError(f'"{option}" must be one finite number for every row')
    if is_probability and ((value < 0) | (value > 1)).any():
        raise InputError(f'"{option}" must be between 0 and 1')
    by_row: FloatArray = np.broadcast_to(value, table.shape)[0]
    return by_row.copy()


class _PlasmodeSampler(LawSampler):
    """Draws rows of a table, and then each one's treatment and outcome.

    Attributes:
        table: The rows that it draws.
        propensity: Each row's chance of treatment, `(rows,)`, or of each of several arms,
            `(arms, rows)`.
        means: By arm, each row's conditional mean, `(rows,)`.
        residuals: By arm, its residuals, centred and in increasing order.
        outcome_sd: That of normal noise, which then takes the residuals' place.
    """

    def __init__(
        self,
        genuine: Genuine,
        arrays: Mapping[str, FloatArray],
        outcome_sd: float | None,
        notes: list[str],
    ) -> None:
        self.genuine = genuine
        self.table = genuine.train
        self.size = self.table_rows = self.table.n
        self.notes = notes
        self.propensity = arrays["propensity"]
        arms = range(arm_count(self.table.schema))
        self.means = [arrays[f"mean{arm}"] for arm in arms]
        self.residuals = [arrays[f"residuals{arm}"] for arm in arms]
        self.outcome_sd = outcome_sd

        schema = self.table.schema
        columns = dict(schema.columns)
        outcome = schema.role("outcome")
        if columns[outcome].is_binary:
            self.support = BINARY
        else:
            # A mean plus noise is real, even where the table has whole numbers.
            columns[outcome] = Column("real")
        self._schema = Schema(columns, schema.roles, counterfactual_names(len(arms)))

    @property
    def schema(self) -> Schema:
        return self._schema

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        if self.schema.arms:
            return _SeveralArmOutcomes(self, noise)
        return _PlasmodeOutcomes(self, noise)


class _PlasmodeOutcomes(PotentialOutcomes):
    """Units that are rows of the table. One uniform number gives a unit's outcome in each arm."""

    def __init__(self, sampler: _PlasmodeSampler, noise: Noise) -> None:
        self.sampler = sampler
        self.noise = noise
        self.rows = noise.rows(sampler.table.n)

    @cached_property
    def propensity(self) -> FloatArray:
        return self.sampler.propensity.take(self.rows)

    def mean(self, arm: int) -> FloatArray:
        return self.sampler.means[arm].take(self.rows)

    def outcome(self, arm: Arm) -> FloatArray:
        if not isinstance(arm, int):
            return np.where(arm, self.outcome(1), self.outcome(0))
        sampler = self.sampler
        mean, uniform = self.mean(arm), self.noise.uniform("outcome")
        if sampler.support == BINARY:
            return (uniform >= 1 - mean).astype(float)
        if sampler.outcome_sd is not None:
            return mean + sampler.outcome_sd * normal_quantile(uniform)
        residuals = sampler.residuals[arm]
        ranks = (uniform * len(residuals)).astype(np.intp)
        return mean + residuals.take(ranks)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        score = normal_quantile(self.noise.uniform("outcome"))
        return score, score

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        schema = self.sampler.schema
        covariates = {name: self._covariate(name) for name in schema.covariates}
        return covariates | {schema.role("treatment"): treatment, schema.role("outcome"): outcome}

    def baseline(self, name: str) -> FloatArray | Categories:
        schema = self.sampler.schema
        if name not in schema.covariates:
            raise KeyError(name)
        value: FloatArray | Categories = column_value(schema, name, self._covariate(name))
        return value

    def _covariate(self, name: str) -> FloatArray:
        return self.sampler.table[name].take(self.rows)


class _SeveralArmOutcomes(_PlasmodeOutcomes):
    """Rows of a table with three arms or more."""

    @cached_property
    def propensity(self) -> FloatArray:
        raise AssertionError("several arms have a chance each, and no one propensity")

    def chance_of_arm(self, arm: int) -> FloatArray:
        chances: FloatArray = self.sampler.propensity[arm]
        return chances.take(self.rows)

    @cached_property
    def treatment(self) -> FloatArray:
        cumulative = self.sampler.propensity[:-1].cumsum(axis=0).take(self.rows, axis=1)
        is_past = self.noise.uniform("treatment") >= cumulative
        codes: FloatArray = is_past.sum(axis=0, dtype=float)
        return codes

    def outcome(self, arm: Arm) -> FloatArray:
        if isinstance(arm, int):
            return super().outcome(arm)
        return np.select([arm == code for code in self._arms], list(map(self.outcome, self._arms)))

    def observed_mean(self) -> FloatArray:
        is_in_arm = [self.treatment == code for code in self._arms]
        return np.select(is_in_arm, list(map(self.mean, self._arms)))

    @property
    def _arms(self) -> range:
        return range(len(self.sampler.means))
