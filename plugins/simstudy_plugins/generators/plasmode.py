"""The `plasmode` generator: real covariates, with the treatment and outcome drawn anew.

Keeping the observed treatment would make it a fixed function of the covariate row, and sound
estimators would look bad.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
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
from simstudy_plugins.causal.nuisance import NuisanceFits, NuisanceOptions
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes, counterfactual_names
from simstudy_plugins.generators.genuine import TableOptions
from simstudy_plugins.generators.learned.confounding.rows import RowCorrector
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics.noise import Noise


@attrs.frozen(kw_only=True, slots=False)
class Plasmode(TableOptions, Adjustable):
    """Covariate rows of a table, with treatment and outcome from fitted or declared models.

    Attributes:
        propensity_model: The learner that fits the chance of treatment. The default is a GLM with
            the curves, steps and products that the table shows, and a flexible learner is
            corrected along the same terms. `glm` has only the terms that it is given.
        outcome_model: The learner that fits the outcome's mean, with the same default.
        pooled: Fit one outcome model to all the arms, with the treatment as a feature, and not one
            to each. The default model is pooled, with the interactions that the table shows, and
            a named learner is not.
        propensity: An expression of the covariates, in place of `propensity_model`. It is for
            two arms.
        outcome_mean: An expression of the covariates and the treatment, in place of
            `outcome_model`. A treatment of two numbers has the table's values in it.
        outcome_sd: The standard deviation of a continuous outcome's noise, which is then normal.
            By default the noise is drawn from the residuals of the outcome's arm.
    """

    propensity_model: Learner | None = None
    outcome_model: Learner | None = None
    pooled: bool | None = None
    propensity: Expression | None = None
    outcome_mean: Expression | None = None
    outcome_sd: Annotated[float, Between(0)] | None = None

    def prepare(self, context: PrepareContext) -> Sampler:
        """Read the table, and fit the models. A slow fit is stored."""
        genuine, notes = self.load_genuine(context)
        table = attrs.evolve(genuine.train, streams=context.streams("plasmode"))
        self._check(table)
        learners = (self.propensity_model, self.outcome_model)
        is_slow = any(self._models(learner).is_flexible for learner in learners)
        with np.errstate(all="ignore"):
            if is_slow:
                fitted = context.fit(self, lambda _: self._fit(table))
                arrays: Callable[[], Mapping[str, FloatArray]] = partial(dict, fitted.arrays)
                notes += fitted.facts["notes"]
            else:
                # The correction takes most of the time, and `estimate` never draws.
                propensity, means, warnings = self._fit_models(table)
                arrays = partial(self._arrays, table, propensity, means)
                notes += warnings
        sampler = _PlasmodeSampler(genuine, arrays, self.outcome_sd, notes)
        sampler.is_learned = self.propensity is None and self.outcome_mean is None
        return sampler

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

    def _models(self, learner: Learner | None) -> NuisanceOptions:
        """The options under which one of the two learners is fitted, before any correction.

        A flexible one is cross-fitted: on its own training rows its residuals are too small, both
        to correct it by and to draw noise from.
        """
        learner = learner or Glm()
        return NuisanceOptions(
            propensity_model=learner,
            outcome_model=learner,
            pooled=self.outcome_model is None if self.pooled is None else self.pooled,
            on_separation="warn",
        )

    def _fit(self, table: Batch) -> Fitted:
        propensity, means, notes = self._fit_models(table)
        return Fitted(self._arrays(table, propensity, means), {"notes": notes})

    def _fit_models(self, table: Batch) -> tuple[FloatArray, list[FloatArray], list[str]]:
        """Each row's propensity and conditional means before any correction, and any warnings."""
        treatment_fits = self._models(self.propensity_model).fit(table)
        outcome_fits = self._models(self.outcome_model).fit(table)
        propensity = self._propensity(table, treatment_fits)
        arms = range(arm_count(table.schema))
        means = [self._outcome_mean(table, outcome_fits, arm) for arm in arms]
        notes: list[str] = []
        for fits in (treatment_fits, outcome_fits):
            if failure := fits.status.failures.get(0):
                raise InputError(f"the models cannot be fitted: {failure}")
            notes += fits.status.warnings.values()
        return propensity, means, notes

    @np.errstate(all="ignore")
    def _arrays(
        self, table: Batch, propensity: FloatArray, means: list[FloatArray]
    ) -> dict[str, FloatArray]:
        """Each row's corrected propensity and means, and each arm's residuals in order."""
        propensity, means = self._corrected(table, propensity, means)
        arrays = {"propensity": propensity}
        for arm, mean in enumerate(means):
            residuals = np.sort((table.outcome[0] - mean)[table.treatment[0] == arm])
            arrays[f"mean{arm}"] = mean
            arrays[f"residuals{arm}"] = residuals - residuals.mean()
        return arrays

    def _corrected(
        self, table: Batch, propensity: FloatArray, means: list[FloatArray]
    ) -> tuple[FloatArray, list[FloatArray]]:
        """The fitted values, with the confounding that a default or flexible model missed."""
        corrects_propensity = not self.propensity and _is_corrected(self.propensity_model)
        corrects_outcome = not self.outcome_mean and _is_corrected(self.outcome_model)
        if not (corrects_propensity or corrects_outcome):
            return propensity, means
        corrector = RowCorrector(table)
        if corrects_propensity:
            propensity = corrector.propensity(propensity)
        if corrects_outcome:
            means = corrector.outcome_means(means)
        return propensity, means

    def _propensity(self, table: Batch, nuisance: NuisanceFits) -> FloatArray:
        """Each row's chance of treatment, `(n,)`, or of each of several arms, `(arms, n)`."""
        schema = table.schema
        if self.propensity:
            with under("propensity"):
                self.propensity.reads(schema.covariates)
                return _evaluate("propensity", self.propensity, table, is_probability=True)

        with under("propensity_model"):
            learner = nuisance.options.propensity_model
            learner.columns(schema, schema.covariates, schema.role("treatment"))
        if not schema.arms:
            return np.array(nuisance.propensity[0])
        clipped = nuisance.propensities[:, 0]
        chances: FloatArray = clipped / clipped.sum(axis=0)
        return chances

    def _outcome_mean(self, table: Batch, nuisance: NuisanceFits, arm: int) -> FloatArray:
        """Each row's conditional mean in an arm, `(n,)`."""
        schema = table.schema
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        is_binary = schema.columns[outcome].is_binary
        if self.outcome_mean:
            with under("outcome_mean"):
                self.outcome_mean.reads([*schema.covariates, treatment])
                in_arm = table.setting({treatment: arm})
                return _evaluate("outcome_mean", self.outcome_mean, in_arm, is_binary)

        with under("outcome_model"):
            features = nuisance.options.outcome_features(schema)
            nuisance.options.outcome_model.columns(schema, features, outcome)
        return np.array(nuisance.outcome_mean(arm)[0])


def _is_corrected(learner: Learner | None) -> bool:
    """Whether a model is left to the data: the default, or a flexible learner."""
    return learner is None or learner.flexible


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
        outcome_sd: That of normal noise, which then takes the residuals' place.
    """

    def __init__(
        self,
        genuine: Genuine,
        arrays: Callable[[], Mapping[str, FloatArray]],
        outcome_sd: float | None,
        notes: list[str],
    ) -> None:
        self.genuine = genuine
        self.table = genuine.train
        self.size = self.table_rows = self.table.n
        self.notes = notes
        self._compute_arrays = arrays
        self._arms = range(arm_count(self.table.schema))
        self.outcome_sd = outcome_sd

        schema = self.table.schema
        columns = dict(schema.columns)
        outcome = schema.role("outcome")
        if columns[outcome].is_binary:
            self.support = BINARY
        else:
            # A mean plus noise is real, even where the table has whole numbers.
            columns[outcome] = Column("real")
        self._schema = Schema(columns, schema.roles, counterfactual_names(len(self._arms)))

    def __getstate__(self) -> dict[str, object]:
        """Workers are sent the fitted values, so that none computes them again."""
        return vars(self) | {"_arrays": self._arrays, "_compute_arrays": None}

    @cached_property
    def _arrays(self) -> Mapping[str, FloatArray]:
        return self._compute_arrays()

    @property
    def propensity(self) -> FloatArray:
        """Each row's chance of treatment, `(rows,)`, or of each of several arms, `(arms, rows)`."""
        return self._arrays["propensity"]

    @property
    def means(self) -> list[FloatArray]:
        """By arm, each row's conditional mean, `(rows,)`."""
        return [self._arrays[f"mean{arm}"] for arm in self._arms]

    @property
    def residuals(self) -> list[FloatArray]:
        """By arm, its residuals, centred and in increasing order."""
        return [self._arrays[f"residuals{arm}"] for arm in self._arms]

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
