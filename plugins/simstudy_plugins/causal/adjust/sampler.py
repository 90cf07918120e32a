"""Drawing from an adjusted law: the base law's units, with a new treatment and treated outcome."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import Categories, Expression, normal_cdf
from simstudy.interfaces import (
    Batch,
    FloatArray,
    InputError,
    LawTruth,
    Schema,
    Streams,
    Truth,
    Value,
    under,
)
from simstudy_plugins.causal.adjust.calibration import (
    calibrate,
    finite_logit,
    unscaled_effect,
)
from simstudy_plugins.causal.adjust.options import Adjustments
from simstudy_plugins.causal.estimands import CausalEstimand, Contrast, Population
from simstudy_plugins.causal.law import LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes
from simstudy_plugins.numerics.integration import Integrator
from simstudy_plugins.numerics.noise import Noise

#: A value that was asked for was missed, if the law's is more standard errors from it than this.
_MOST_STANDARD_ERRORS = 4


class AdjustedSampler(LawSampler):
    """The law of `base`, changed as `asked`. All that is not causal is left to the base."""

    def __init__(self, base: LawSampler, asked: Adjustments) -> None:
        _check_adjustable(base, asked)
        self.base = base
        self.asked = asked

        # It has the base's table and fit,
        self.genuine = base.genuine
        self.fitted = base.fitted
        self.size = base.size
        self.notes = base.notes
        self.solved = base.solved
        # and its units are made from the base's.
        self.support = base.support
        self.table_rows = base.table_rows
        self.cost = base.cost
        self.noise_correlation = base.noise_correlation
        self.has_copula = base.has_copula
        self.has_finite_means = base.has_finite_means

        self.has_hidden_confounding = bool(asked.hidden_confounding)
        self.calibration = calibrate(base, asked)
        self._achieved = dict(self.calibration.achieved)
        if asked.hidden_confounding is not None:
            correlation = self._measure_hidden_confounding(asked.hidden_confounding)
            self._achieved["hidden_confounding"] = (asked.hidden_confounding, correlation)

    def _measure_hidden_confounding(self, asked: float) -> float:
        """The correlation between the treatment's noise and the control outcome's."""
        # Nothing can be more correlated than this with both of two variables.
        most = math.sqrt((1 + self.noise_correlation) / 2)
        if abs(asked) > most or most == 0:
            raise InputError(
                f"with this residual_correlation, hidden_confounding is at most {most:.3g}",
                "hidden_confounding",
            )
        with under("hidden_confounding"):
            noise = next(self.integrator.noise(refinement=0))
            units = self.potential_outcomes(noise, self.fixed_values(Streams()))
            treatment_score = units.treatment_score
            control_score, _ = units.outcome_scores()
        return float(np.corrcoef(treatment_score.ravel(), control_score.ravel())[0, 1])

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, FloatArray]) -> AdjustedOutcomes:
        """The base law's units for this noise, adjusted."""
        return AdjustedOutcomes(self, self.base.potential_outcomes(noise, fixed))

    def causal_truth(self, estimand: CausalEstimand) -> Truth | None:
        """As for any law, except that an ATE or a ratio that was asked for is that very number."""
        truth = super().causal_truth(estimand)
        target = self.calibration.targets.get(estimand)
        if target is None or not isinstance(truth, LawTruth):
            return truth

        def compute(tolerance: float) -> Value:
            computed = truth.compute(tolerance)
            if computed.se == 0 and math.isclose(computed.value, target.value, abs_tol=1e-12):
                return Value(target.value)
            miss = abs(float(computed.value - target.value))
            se = math.hypot(computed.se, miss)
            # The calibration's points may have missed a rare event that the truth's have found.
            is_met = miss <= _MOST_STANDARD_ERRORS * math.hypot(computed.se, target.se)
            return Value(target.value, se) if is_met and se <= tolerance else computed

        return LawTruth(compute)

    def exact_value(
        self, contrast: Contrast, fixed: Mapping[str, FloatArray], arm: int = 1
    ) -> float | None:
        """The base's, or what the change makes of it."""
        change = self.calibration.effect_change
        if change is None or contrast is Contrast.CONTROL_MEAN:
            return self.base.exact_value(contrast, fixed)
        if contrast is not Contrast.DIFFERENCE:
            return None

        unscaled_effect = None
        if change.heterogeneity == 0:
            unscaled_effect = 0.0
        elif self.asked.conditional_effect is None:
            unscaled_effect = self.base.exact_value(contrast, fixed)
        # Only where there are bounds does the control mean have a part in the effect.
        control_mean: float | None = 0.0
        if self.support != Support():
            control_mean = self.base.exact_value(Contrast.CONTROL_MEAN, fixed)
        if unscaled_effect is None or control_mean is None:
            return None
        treated_mean = change.treated_mean(np.array(control_mean), np.array(unscaled_effect))
        return float(treated_mean) - control_mean

    def parameters(self) -> Mapping[str, Truth]:
        """The base's constants, and the outcome's `mean` under the adjusted law."""
        parameters = dict(self.base.parameters())
        if "mean" in parameters and "mean" not in self.fixed_names():
            parameters["mean"] = self.outcome_mean()
        return parameters

    def declare(self, expression: Expression) -> Truth:
        """The truth of an expression under the adjusted law. That of constants is the base's."""
        if set(expression.names).issubset(self.fixed_names()):
            return self.base.declare(expression)
        return super().declare(expression)

    def integrator_for(self, population: Population) -> Integrator:
        """Its own, at the base's cost."""
        return attrs.evolve(self.integrator, cost=self.base.integrator_for(population).cost)

    def fixed_names(self) -> Sequence[str]:
        """The base's."""
        return self.base.fixed_names()

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        """For each adjustment, and for the copula: what was asked, and what resulted."""
        return {**self._achieved, **super().achieved()}

    @property
    def schema(self) -> Schema:
        """The base's."""
        return self.base.schema

    @property
    def is_ragged(self) -> bool:
        """As for the base."""
        return self.base.is_ragged

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets, with values deleted as the base deletes them."""
        return self.base.batch(units, streams)

    def check(self, n: int) -> None:
        """As for the base."""
        self.base.check(n)

    def fixed_values(self, streams: Streams) -> Mapping[str, FloatArray]:
        """The base's."""
        return self.base.fixed_values(streams)

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        """As for the base."""
        return self.base.varies_by_replicate(names)

    def hidden_names(self) -> Sequence[str]:
        """The base's."""
        return self.base.hidden_names()


def _check_adjustable(base: LawSampler, asked: Adjustments) -> None:
    schema = base.schema
    if len(base.arm_labels) > 2:
        raise InputError('"adjust" needs a treatment with two arms')
    if base.obstacle_to_adjusting:
        raise InputError(f'"adjust" cannot change a law with {base.obstacle_to_adjusting}')
    changes_treatment = asked.changes_propensity or bool(asked.hidden_confounding)
    if "mean0" not in schema.latent or (changes_treatment and "propensity" not in schema.latent):
        raise InputError(
            '"adjust" needs a binary treatment and an outcome that are each drawn from '
            "a distribution with a known mean, with no mediator between them"
        )
    if base.varies_by_replicate([schema.role("outcome"), schema.role("treatment")]):
        raise InputError('"adjust" needs a law that does not depend on "per_replicate" values')
    if base.sizes_follow_treatment:
        raise InputError('"adjust" needs clusters whose sizes do not depend on the treatment')
    if changes_treatment and "cluster" in schema.roles:
        raise InputError('with clusters, "adjust" can change only the effect')


class AdjustedOutcomes(PotentialOutcomes):
    """The units of a base law, with the changes of an `AdjustedSampler`."""

    def __init__(self, sampler: AdjustedSampler, base: PotentialOutcomes) -> None:
        self.base = base
        self.noise = base.noise
        self.cluster_size = base.cluster_size
        self._asked = sampler.asked
        self._noise_correlation = sampler.noise_correlation
        self._effect_change = sampler.calibration.effect_change
        self._propensity_change = sampler.calibration.propensity_change

    @cached_property
    def propensity(self) -> FloatArray:
        """g', the adjusted propensity."""
        return self._adjusted(self.base.propensity)

    def _adjusted(self, base_propensity: FloatArray) -> FloatArray:
        if self._propensity_change is None:
            return base_propensity
        return self._propensity_change.propensity(finite_logit(base_propensity))

    def given_covariates(self, of_propensity: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """As for the base, with its propensity adjusted before the mean is taken."""
        return self.base.given_covariates(lambda g: of_propensity(self._adjusted(g)))

    @cached_property
    def treatment_score(self) -> FloatArray:
        """The treatment's standard normal noise, with the correlation c of `hidden_confounding`.

        With Z0 and Z1 the outcomes' noise and r their correlation, it is

            b (Z0 + Z1) + sqrt(1 - 2 b c) Z,    b = c / (1 + r)
        """
        independent_score = self.noise.normal("adjusted treatment")
        correlation = self._asked.hidden_confounding
        if not correlation:
            return independent_score
        control_score, treated_score = self.base.outcome_scores()
        slope = correlation / (1 + self._noise_correlation)
        residual_sd = math.sqrt(max(1 - 2 * slope * correlation, 0))
        return slope * (control_score + treated_score) + residual_sd * independent_score

    @cached_property
    def treatment(self) -> FloatArray:
        """The base's treatment if nothing about it was asked, and otherwise a new draw."""
        if self._propensity_change is None and self._asked.hidden_confounding is None:
            return self.base.treatment
        rank: FloatArray = normal_cdf(self.treatment_score)
        return (rank > 1 - self.propensity).astype(float)

    @cached_property
    def _base_means(self) -> tuple[FloatArray, FloatArray]:
        return self.base.mean(0), self.base.mean(1)

    @cached_property
    def _treated_mean(self) -> FloatArray:
        assert self._effect_change is not None
        control_mean, base_treated_mean = self._base_means
        effect = unscaled_effect(self._asked, self.base, base_treated_mean - control_mean)
        return self._effect_change.treated_mean(control_mean, effect)

    def mean(self, arm: int) -> FloatArray:
        """The conditional mean of a potential outcome. The controls' is the base's."""
        if self._effect_change is None:
            return self.base.mean(arm)
        if arm == 0:
            return self._base_means[0]
        return self._treated_mean

    def outcome(self, arm: Arm) -> FloatArray:
        """The base's potential outcome, moved to its new mean in the treated arm."""
        base_outcome = self.base.outcome(arm)
        if self._effect_change is None:
            return base_outcome
        support = self._effect_change.support
        moved = _with_mean(base_outcome, self._base_means[1], self._treated_mean, support)
        if support.whole:
            # Rounding up with a chance equal to the fraction keeps the mean.
            moved = np.floor(moved + self.noise.uniform("rounding"))
        return np.where(arm, moved, base_outcome)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The base's."""
        return self.base.outcome_scores()

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """The base's variables, given the adjusted treatment and outcome."""
        return self.base.variables(treatment, outcome)

    def baseline(self, name: str) -> FloatArray | Categories:
        """The base's."""
        return self.base.baseline(name)


def _with_mean(
    outcome: FloatArray, old_mean: FloatArray, new_mean: FloatArray, support: Support
) -> FloatArray:
    """The outcome with a new conditional mean: shifted, or else scaled about a bound.

    Scaling keeps it inside its support. The bound is the upper one where the mean must rise and
    there is such a bound, and otherwise the lower.
    """
    if support.low == -math.inf:
        return outcome + (new_mean - old_mean)
    rises_to_bound = (new_mean > old_mean) & (support.high < math.inf)
    bound = np.where(rises_to_bound, support.high, support.low)
    scaled = bound + (outcome - bound) * ((new_mean - bound) / (old_mean - bound))
    return np.where(old_mean == bound, new_mean, scaled)
