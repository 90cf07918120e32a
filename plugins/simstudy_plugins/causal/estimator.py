"""The base of the treatment-effect estimators.

Each gives the mean of one arm over the target population, with its influence function. The
contrast, its delta-method error, repeated cross-fitting and the checks are written here, once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    Estimator,
    FloatArray,
    InputError,
    IntArray,
    Request,
    Schema,
    suggest,
    under,
)
from simstudy_plugins.causal.arms import arm_count, has_arms, names_by_arm, treated_code
from simstudy_plugins.causal.estimands import (
    ATE,
    CAUSAL_ESTIMANDS,
    CausalEstimand,
    Contrast,
    Population,
    Slopes,
)
from simstudy_plugins.causal.nuisance import NuisanceFits, NuisanceOptions
from simstudy_plugins.causal.target import ArmMean, Target, outcome_rounding
from simstudy_plugins.causal.weights import fitted_weights
from simstudy_plugins.causal.working_models import arm_models, fitted_terms, pooled_model
from simstudy_plugins.numerics.clusters import clusters_of
from simstudy_plugins.numerics.influence import StandardError, WorkingModel, standard_error
from simstudy_plugins.numerics.rounding import without_noise
from simstudy_plugins.numerics.terms import Term


class CausalEstimator(Estimator):
    """An estimator of `CausalEstimand`s. Subclass it as a frozen attrs class, and write `arm_mean`.

    One that has nuisance models takes them as the field `models`, and reads them through `fits`.
    """

    default_estimand: ClassVar[CausalEstimand] = ATE
    #: The populations and the contrasts that it can estimate.
    populations: ClassVar[frozenset[Population]] = frozenset(Population) - {Population.OVERLAP}
    contrasts: ClassVar[frozenset[Contrast]] = frozenset(Contrast)
    #: Whether the treatment may be a dose. An effect is then of one unit more.
    takes_doses: ClassVar[bool] = False
    #: Whether it may have several arms, so that `arm_mean` is asked for codes above 1.
    takes_several_arms: ClassVar[bool] = False

    models: NuisanceOptions | None = None

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        """The mean outcome of the target population, had all of it been in an arm. 0 is control."""
        raise NotImplementedError

    def arm_means(self, target: Target) -> dict[int, ArmMean]:
        """That of each of the target's arms. Override it where they are best fitted together."""
        return {arm: self.arm_mean(target, arm) for arm in target.arms}

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        """The contrast's error, from each arm's part of its influence, `(replicates, n)`."""
        return self.influence_error(target, total_influence(influences))

    def influence_error(
        self, target: Target, influence: FloatArray, ddof: int = 0
    ) -> StandardError:
        """The error from an influence function, with any clusters corrected for their leverage."""
        if "cluster" not in target.batch.schema.roles:
            return standard_error(target.batch, influence, ddof)
        check_clusters(target)
        return standard_error(target.batch, influence, models=self.working_models(target))

    def working_models(self, target: Target) -> list[WorkingModel]:
        """The regressions that it resembles, which give the clusters' leverages."""
        schema, arms = target.batch.schema, target.arms
        terms = self.working_terms(schema)
        if terms and self.models and self.models.pooled:
            return [pooled_model(target, terms, arms)]
        return arm_models(target, terms, arms)

    def working_terms(self, schema: Schema) -> tuple[Term, ...]:
        """The terms about which its influence function takes the outcome's residuals."""
        return fitted_terms(self.models, schema)

    def fits(self, target: Target) -> NuisanceFits:
        """The shared nuisance fits, whose failures become the target's."""
        assert self.models is not None
        by_cluster = target.estimand.population is Population.CLUSTERS
        return NuisanceFits(self.models, target.batch, target.repeat, target.status, by_cluster)

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """Each estimand's `estimate`, over the repetitions of any cross-fitting."""
        repeats = self.models.repeats if self.models else 1
        by_name = {}
        for estimand in request.estimands:
            assert isinstance(estimand, CausalEstimand)
            each = [self.estimate(Target(batch, estimand, repeat)) for repeat in range(repeats)]
            by_name[estimand.name] = each[0] if repeats == 1 else _median(each)
        return by_name

    def estimate(self, target: Target) -> Estimates:
        """The contrast of the arms' means. Override it where an estimator has no such means."""
        contrast = target.estimand.contrast
        self.check_arms(target, target.arms)
        arms = self.arm_means(target)
        means = [each.value for each in arms.values()]
        estimates = Estimates(contrast.of(*means)[:, 0], status=target.status)
        if not contrast.is_linear:
            tested = np.log(estimates.value) if target.estimand.scale == "log" else estimates.value
            cause = f"an arm's mean is out of range for the {contrast.value}"
            target.status.fail(~np.isfinite(tested), cause)
        fitted = [each.fitted for each in arms.values() if each.fitted is not None]
        if len(fitted) == 2 and not target.batch.schema.arms:
            estimates.extra = partial(_effects, fitted, target.batch.sizes)
        slopes = contrast.gradient(*means)
        rounding = _rounding_error(target.batch, slopes)
        no_effect = 1.0 if target.estimand.scale == "log" else 0.0
        if target.batch.weights is not None:  # Only the values of resamples are read.
            return without_noise(estimates, rounding, no_effect)
        estimates.diagnostics = self._diagnostics(target)
        if all(each.influence for each in arms.values()):
            # By the delta method, each arm's influence counts by the contrast's slope in its mean.
            influences = {
                arm: _scaled(each.influence(), slope)
                for (arm, each), slope in zip(arms.items(), slopes)
                if each.influence
            }
            estimates.se, estimates.df = self.error(target, influences)
        return without_noise(estimates, rounding, no_effect)

    def _diagnostics(self, target: Target) -> dict[str, FloatArray]:
        """For an estimator that weights: the share of clipped propensities, and each arm's size."""
        if not target.arm_weights:
            return {}
        arms = {"control": 0}
        if target.estimand.arm is not None or not target.batch.schema.arms:
            arms = {"treated": target.treated, **arms}
        diagnostics = {}
        if self.models:
            fits = self.fits(target)
            weighted = set(arms.values())
            if "cluster" in target.batch.schema.roles:  # A pooled working model weights them all.
                weighted = set(range(arm_count(target.batch.schema)))
            for arm in weighted - target.arm_weights.keys():
                unused = attrs.evolve(target, status=target.status.copy())
                fitted_weights(unused, fits, arm)
            diagnostics["clipped_share"] = fits.clipped_share
        for name, arm in arms.items():
            diagnostics[f"effective_size_{name}"] = target.effective_size(arm)
        return diagnostics

    def check_arms(self, target: Target, arms: tuple[int, ...]) -> None:
        """Fail the replicates in which one of these arms is empty."""
        batch, name = target.batch, target.batch.schema.role("treatment")
        if batch.schema.arms:
            for arm in arms:
                is_empty = target.arm_share(arm)[:, 0] == 0
                target.status.fail(is_empty, f"{target.arm_name(arm)} is empty")
            return
        if not batch.schema.columns[name].is_binary:
            is_constant = np.broadcast_to(np.ptp(batch.treatment, axis=1) == 0, len(batch))
            target.status.fail(is_constant, "an arm is empty: everyone has the same treatment")
            if not self.takes_doses:
                target.status.fail(~is_constant, f'the treatment "{name}" has more than two values')
            return
        treated_share = target.treated_share[:, 0]
        if 1 in arms:
            target.status.fail(treated_share == 0, "the treated arm is empty")
        if 0 in arms:
            target.status.fail(np.abs(treated_share - 1) <= 1e-12, "the control arm is empty")

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """Those asked for, or its default. It refuses any whose meaning it does not know."""
        with under("estimand"):
            for estimand in asked:
                if not self._can_estimate(estimand):
                    raise InputError(self._refusal(estimand))
        return asked or names_by_arm(self.default_estimand.name, schema)

    def _can_estimate(self, estimand: Estimand) -> bool:
        return (
            isinstance(estimand, CausalEstimand)
            and estimand.population in self.populations
            and estimand.contrast in self.contrasts
        )

    def _refusal(self, estimand: Estimand) -> str:
        choices = [each.name for each in CAUSAL_ESTIMANDS if self._can_estimate(each)]
        alias = f"{{{estimand.name}: {self.default_estimand.name}}}"
        return (
            f'it cannot estimate "{estimand.name}"{suggest(estimand.name, choices)} '
            f"(to score one that it can against that truth, write estimand: {alias})"
        )

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The treatment, the outcome, any cluster, and the columns that its models need."""
        names = [schema.role("treatment"), schema.role("outcome")]
        if "cluster" in schema.roles:
            names.append(schema.role("cluster"))
        if self.models:
            names += self.models.columns(schema)
        return tuple(names)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """Its models. It refuses a treatment or an outcome of the wrong type."""
        self.columns(schema)
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        if schema.arms and not self.takes_several_arms:
            raise InputError(
                f'the treatment "{treatment}" has {len(schema.arms)} categories, and this '
                'estimator takes only two; use aipw, or choose two arms with "keep:"'
            )
        if len(labels := schema.columns[outcome].labels) > 2:
            raise InputError(
                f'the outcome "{outcome}" has {len(labels)} categories, and '
                "this estimator takes only two, or a number; use regression"
            )
        if not has_arms(schema) and not self.takes_doses:
            raise InputError(
                f'the treatment "{treatment}" must have two values, or arms: '
                'a table lists it under "categorical:"'
            )
        for estimand in estimands:
            if isinstance(estimand, CausalEstimand):
                self._check_estimand(estimand, schema)
        facts = self.models.describe() if self.models else []
        if "cluster" in schema.roles:
            facts.append("errors by cluster")
        return facts

    def _check_estimand(self, estimand: CausalEstimand, schema: Schema) -> None:
        with under("estimand"):
            treated_code(estimand, schema)
        if estimand.population is not Population.CLUSTERS:
            return
        if "cluster" not in schema.roles:
            raise InputError(f'"{estimand.name}" needs data in clusters', "estimand")
        if self.models and not self.models.is_parametric:
            cause = f'"{estimand.name}" needs weighted fits, so its models must be glm'
            raise InputError(cause, "estimand")

    def load(self) -> None:
        """Import its learners' libraries."""
        if self.models:
            for learner in self.models.learners.values():
                learner.load()

    @property
    def takes_weights(self) -> bool:
        """True, unless a model cannot be weighted."""
        return not self.models or self.models.is_parametric

    @property
    def is_cross_fitted(self) -> bool:
        """Whether its models have folds."""
        return self.models is not None and self.models.fold_count > 1


def _scaled(influence: FloatArray, slope: FloatArray | float) -> FloatArray:
    if isinstance(slope, float) and slope == 1:
        return influence
    return slope * influence


def _effects(fitted: list[FloatArray], sizes: IntArray, position: int) -> dict[str, FloatArray]:
    """For scores: one replicate's fitted effects, in its own rows."""
    treated, control = (means[position, : sizes[position]] for means in fitted)
    return {"effects": treated - control}


def _rounding_error(batch: Batch, slopes: Slopes) -> FloatArray:
    """A bound on the rounding in a contrast with these slopes in the arms' means."""
    bound: FloatArray = outcome_rounding(batch) * np.abs(np.array(slopes)).sum(axis=0).ravel()
    if has_arms(batch.schema):
        return bound
    per_unit_of_dose: FloatArray = bound / np.ptp(batch.treatment, axis=1)
    return per_unit_of_dose


def check_clusters(target: Target) -> None:
    """Fail the replicates in which an arm lies in one cluster, and so shows no variation."""
    batch = target.batch
    if not has_arms(batch.schema):
        return
    for arm in target.arms:
        count = np.count_nonzero(clusters_of(batch).totals(target.in_arm(arm)), axis=1)
        cause = f"{target.arm_name(arm)} has one cluster, so it has no variance"
        target.status.fail(count < 2, cause)


def total_influence(influences: Mapping[int, FloatArray]) -> FloatArray:
    """The sum of the arms' parts of an influence function, `(replicates, n)`."""
    first, *others = influences.values()
    return sum(others, start=first)


def _median(repeats: list[Estimates]) -> Estimates:
    """Repeated cross-fitting, combined by medians as in Chernozhukov et al. (2018).

    The variance is the median of se^2 + (estimate - median estimate)^2.
    """
    first, values = repeats[0], np.array([each.value for each in repeats])
    value, se = np.median(values, axis=0), None
    if first.se is not None:
        variances = np.array([each.se for each in repeats]) ** 2 + (values - value) ** 2
        se = np.sqrt(np.median(variances, axis=0))
    for each in repeats[1:]:
        first.status.include(each.status)
    diagnostics = {
        name: np.mean([each.diagnostics[name] for each in repeats], axis=0)
        for name in first.diagnostics
    }
    return attrs.evolve(first, value=value, se=se, diagnostics=diagnostics)
