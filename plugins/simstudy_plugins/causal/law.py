"""The truths of a known law: each estimand as a statistic of its units."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial

import attrs
import numpy as np

from simstudy.expressions import Categories, Expression, Scope, own_value
from simstudy.interfaces import (
    Estimand,
    FloatArray,
    InputError,
    LawTruth,
    ReplicateTruth,
    Truth,
    Value,
)
from simstudy_plugins.causal.copula import Achieved, measure_correlations
from simstudy_plugins.causal.estimands import (
    CAUSAL_ESTIMANDS,
    MEAN_CONTROL,
    CausalEstimand,
    Contrast,
    Population,
    TransformedDifference,
    causal_value,
    population_weights,
)
from simstudy_plugins.causal.expectations import Exact, Expectation, Statistic
from simstudy_plugins.causal.known_law import KnownLaw
from simstudy_plugins.causal.linearity import is_mean_of, only_averages
from simstudy_plugins.causal.potential_outcomes import (
    OUTCOME_NAMES,
    PotentialOutcomes,
    counterfactual_names,
)
from simstudy_plugins.causal.truths import LawIndividuals, replicate_truth
from simstudy_plugins.numerics.averages import Averager

#: All that a causal law with two arms may offer in `schema.latent`.
COUNTERFACTUALS = counterfactual_names(2)
#: The populations that the law of the treatment has a part in.
_DEFINED_BY_TREATMENT = (Population.TREATED, Population.OVERLAP)


@attrs.frozen
class Support:
    """The values that an outcome can take: from `low` to `high`, and perhaps only `whole` ones."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False


BINARY = Support(0, 1, whole=True)


class LawSampler(KnownLaw):
    """A known law with its truths. A subclass gives `schema` and `potential_outcomes`.

    The `counterfactual_names` that are in `schema.latent` decide which truths it knows.

    Attributes:
        support: The values that the outcome can take.
        has_copula: Whether `coupled` may change `noise_correlation`.
        has_hidden_confounding: Whether the outcomes' noise also drives the treatment.
        has_finite_means: Whether `mean` is a true mean, and not the centre of a Cauchy draw.
        sizes_follow_treatment: Whether the treatment changes how many members a cluster has.
        is_selected: Whether the treatment or the outcome has a part in which units are kept.
        obstacle_to_adjusting: What the law has that `adjust` cannot work with, if anything.
        solved: The constants that were solved for, and the targets that they meet.
        notes: What `describe` says of how it was prepared.
    """

    support: Support = Support()
    has_copula: bool = False
    has_hidden_confounding: bool = False
    has_finite_means: bool = True
    sizes_follow_treatment: bool = False
    is_selected: bool = False
    obstacle_to_adjusting: str | None = None
    solved: Mapping[str, tuple[float | str | None, float]] = {}
    notes: Sequence[str] = ()

    def hidden_names(self) -> Sequence[str]:
        """The variables beyond its columns that an estimand may name."""
        return ()

    def exact_value(
        self, contrast: Contrast, fixed: Mapping[str, FloatArray], arm: int = 1
    ) -> float | None:
        """The contrast of an arm's conditional mean, if it is known to be the same for everyone."""
        return None

    def has_no_effect(self, fixed: Mapping[str, FloatArray], arm: int) -> bool:
        """Whether everyone's outcome in an arm is known to be their outcome under the control."""
        return False

    def exact_mean(self, fixed: Mapping[str, FloatArray]) -> float | None:
        """The observed outcome's conditional mean, if it is known to be the same for everyone."""
        return None

    @property
    def knows_overlap(self) -> bool:
        """Whether its units can give their chance of treatment given the covariates."""
        return "propensity" in self.schema.latent

    @property
    def _plain_outcome(self) -> str | None:
        """The outcome's column, unless it is censored and so is not a potential outcome."""
        return None if "event" in self.schema.roles else self.schema.roles.get("outcome")

    # Truths.

    def expectation(
        self, statistic: Statistic, names: Sequence[str], exact: Exact = lambda _: None
    ) -> Truth:
        """The value of `statistic` under the law, which is integrated unless `exact` gives it.

        It reads the variables in `names`.
        """
        expectation = Expectation(self, statistic, exact, Population.EVERYONE)
        if self.varies_by_replicate(names):
            return ReplicateTruth(expectation.for_each_replicate)
        return LawTruth(expectation.for_the_law)

    def outcome_mean(self) -> Truth:
        """The truth of the observed outcome's mean."""

        def statistic(units: PotentialOutcomes, average: Averager) -> FloatArray:
            return average(self._smoothed_outcome(units))

        return self.expectation(statistic, [self.schema.role("outcome")], self.exact_mean)

    def _smoothed_outcome(self, units: PotentialOutcomes) -> FloatArray:
        """The smoothest values that have the observed outcome's mean."""
        if self.has_hidden_confounding or self.is_selected or not self.has_finite_means:
            return units.observed[self.schema.role("outcome")]
        if self.counterfactuals == COUNTERFACTUALS and not self.sizes_follow_treatment:
            g = units.propensity
            return g * units.mean(1) + (1 - g) * units.mean(0)
        return units.observed_mean()

    def truths(self) -> Mapping[str, Truth]:
        """The truth of each causal estimand that this law defines: `ate`, or else `ate[high]`."""
        estimands: Sequence[CausalEstimand] = CAUSAL_ESTIMANDS
        if len(self.arm_labels) > 2:
            estimands = [
                attrs.evolve(estimand, name=f"{estimand.name}[{label}]", arm=label)
                for estimand in CAUSAL_ESTIMANDS
                for label in self.arm_labels[1:]
            ]
            estimands.append(attrs.evolve(MEAN_CONTROL, arm=self.arm_labels[1]))
        truths = {}
        for estimand in estimands:
            truth = self.causal_truth(estimand)
            if truth is not None:
                truths[estimand.name] = truth
        return truths

    def truth_of(self, estimand: Estimand) -> Truth | None:
        """That of a difference such as `rmst_difference(t)`, from the outcomes before censoring."""
        if not isinstance(estimand, TransformedDifference):
            return None
        arm = self._arm_of(estimand.arm)
        if arm is None or not self.arm_labels or "y0" not in self.counterfactuals:
            return None
        transform = estimand.transform()
        if transform is None or self.sizes_follow_treatment:
            return None

        time = estimand.survival_time

        def statistic(units: PotentialOutcomes, average: Averager) -> FloatArray:
            # A chance is smoother than a step. But those who are selected differ in their noise.
            if time is not None and not self.is_selected:
                return average(units.survival(arm, time) - units.survival(0, time))
            return average(transform(units.outcome(arm)) - transform(units.outcome(0)))

        def exact(fixed: Mapping[str, FloatArray]) -> float | None:
            return 0.0 if self.has_no_effect(fixed, arm) else None

        return self.expectation(statistic, [self.schema.role("outcome")], exact)

    def _arm_of(self, label: str | None) -> int | None:
        """The code of the arm that an estimand sets against the control, if it names just one."""
        if label is None:
            return 1 if len(self.arm_labels) <= 2 else None
        return self.arm_labels.index(label) if label in self.arm_labels[1:] else None

    def causal_truth(self, estimand: CausalEstimand) -> Truth | None:
        """The truth of one causal estimand, or None if this law does not define it."""
        arm = self._arm_of(estimand.arm)
        if arm is None or not self.defines(estimand):
            return None
        if estimand.population.is_sample:
            return replicate_truth(estimand, self.schema.latent, arm)
        names = [self.schema.role("outcome")]
        if estimand.population in _DEFINED_BY_TREATMENT:
            names.append(self.schema.role("treatment"))
        if estimand.population is Population.OVERLAP:
            names += self.schema.covariates
        if self.varies_by_replicate(names):
            return ReplicateTruth(self._causal_expectation(estimand, arm).for_each_replicate)
        # A large grid holds thousands of truths that nobody asks for, so each is kept small.
        return LawTruth(partial(self._causal_value, estimand, arm))

    def _causal_value(self, estimand: CausalEstimand, arm: int, tolerance: float) -> Value:
        return self._causal_expectation(estimand, arm).for_the_law(tolerance)

    def _causal_expectation(self, estimand: CausalEstimand, arm: int) -> Expectation:
        statistic = partial(self._causal_statistic, estimand, arm)
        exact = partial(self._exact_causal_value, estimand, arm)
        return Expectation(self, statistic, exact, estimand.population)

    def _exact_causal_value(
        self, estimand: CausalEstimand, arm: int, fixed: Mapping[str, FloatArray]
    ) -> float | None:
        """What is the same for everyone is so in any population, if that is one in both arms."""
        if self._is_confounded(estimand) or self.sizes_follow_treatment:
            return None
        return self.exact_value(estimand.contrast, fixed, arm)

    def _is_confounded(self, estimand: CausalEstimand) -> bool:
        """Whether its population is chosen, in part, by the treatment's or the outcomes' noise."""
        if self.is_selected:
            return True
        return self.has_hidden_confounding and estimand.population is Population.TREATED

    def defines(self, estimand: CausalEstimand) -> bool:
        """Whether a causal estimand has a meaning under this law."""
        schema, population = self.schema, estimand.population
        if not schema.latent.issuperset(OUTCOME_NAMES):
            return False
        # A dose has a difference, the effect of one unit more, but it has no arms.
        needs_arms = (
            estimand.contrast is not Contrast.DIFFERENCE or population in _DEFINED_BY_TREATMENT
        )
        if needs_arms and not self.arm_labels:
            return False
        if population is Population.OVERLAP:
            if schema.arms:
                return "propensity0" in schema.latent
            return self.knows_overlap
        if population is Population.CLUSTERS:
            return "cluster" in schema.roles
        return True

    def _causal_statistic(
        self, estimand: CausalEstimand, arm: int, units: PotentialOutcomes, average: Averager
    ) -> FloatArray:
        # Conditional means and propensities are smoother than draws, and so integrate better.
        # But under hidden confounding the treated differ in their noise, which only draws show.
        is_confounded = self._is_confounded(estimand)
        outcome_under = units.mean if self.has_finite_means and not is_confounded else units.outcome
        knows_propensity = not self.counterfactuals.isdisjoint(["propensity", "propensity0"])
        compared = (0, arm)
        individuals = LawIndividuals(
            units,
            outcomes={side: outcome_under(compared[side]) for side in estimand.contrast.arms},
            weighs_by_propensity=knows_propensity and not is_confounded,
            sizes=units.cluster_size,
            arm=arm,
            arm_count=len(self.arm_labels),
        )
        if not self.sizes_follow_treatment:
            return causal_value(estimand, individuals, average)

        # Each arm's mean is over those whom that arm would enrol.
        means = []
        for side in estimand.contrast.arms:
            enrolled = attrs.evolve(individuals, sizes=units.cluster_size_under(compared[side]))
            weights = population_weights(estimand.population, enrolled)
            means.append(average.weighted_by(enrolled.sizes)(enrolled.outcomes[side], weights))
        return estimand.contrast.of(*means)

    # Declared estimands.

    def declare(self, expression: Expression) -> Truth:
        """The truth of an expression of the variables and counterfactuals, as `mean(y1 > y0)`."""
        names = self.variables_read(expression)
        if self._plain_outcome and is_mean_of(expression, self._plain_outcome):
            return self.outcome_mean()
        statistic = self.statistic_of(expression, self.averaged_names(expression))
        return self.expectation(statistic, names)

    def variable_names(self) -> list[str]:
        """All that a declared estimand may read, other than the counterfactuals."""
        return [*self.schema.columns, *self.hidden_names()]

    def variables_read(self, expression: Expression) -> list[str]:
        """Those that a declared estimand depends on. An unknown name raises `InputError`."""
        names = list(expression.reads([*self.variable_names(), *self.counterfactuals]))
        if self.counterfactuals.intersection(names):
            names += [
                self.schema.roles[x] for x in ("treatment", "outcome") if x in self.schema.roles
            ]
        return names

    def averaged_names(self, expression: Expression) -> set[str]:
        """The names in a declared estimand for which their conditional means will do."""
        outcomes = {f"y{arm}" for arm in range(max(len(self.arm_labels), 2))}
        outcomes.difference_update(self.variable_names())
        if self._plain_outcome:
            outcomes.add(self._plain_outcome)
        has_means = self.has_finite_means and not self.is_selected
        return outcomes if has_means and only_averages(expression, outcomes) else set()

    def statistic_of(self, expression: Expression, averaged: Collection[str]) -> Statistic:
        """A declared estimand, with conditional means in the place of the `averaged` names."""

        def statistic(units: PotentialOutcomes, average: Averager) -> FloatArray:
            scope = Scope(
                lambda name: self.value_of(units, name, name in averaged), average=average
            )
            value: FloatArray = expression.evaluate(scope)
            is_vector = value.ndim > 2
            differs_by_unit = value.ndim > 0 and value.shape[-1] > 1
            if is_vector or differs_by_unit:
                raise InputError(f"an estimand is one number, such as mean({expression.text})")
            return value

        return statistic

    def value_of(
        self, units: PotentialOutcomes, name: str, is_averaged: bool
    ) -> FloatArray | Categories:
        """What a name stands for in a declared estimand. A variable wins over a counterfactual."""
        if is_averaged and name == self._plain_outcome:
            return np.broadcast_to(self._smoothed_outcome(units), units.noise.shape)
        if name in self.schema.columns:
            return own_value(self.schema, name, units.observed[name])
        if name not in self.counterfactuals or name in self.hidden_names():
            return units.observed[name]
        if is_averaged:
            name = name.replace("y", "mean")
        return np.broadcast_to(units.counterfactual(name), units.noise.shape)

    # The copula that joins the potential outcomes.

    def coupled(self, correlation: float) -> LawSampler:
        """The same law, with another correlation between the potential outcomes' noise."""
        if not self.has_copula:
            raise InputError("this generator's potential outcomes have no copula to set")
        sampler = copy.copy(self)
        sampler.noise_correlation = correlation
        return sampler

    @cached_property
    def _measured_by_correlation(self) -> dict[float, Achieved]:
        """What has been measured, by `noise_correlation`, since coupled copies may share this."""
        return {}

    def _copula_correlations(self) -> Achieved:
        if not self.has_copula:
            return {}
        measured = self._measured_by_correlation
        if self.noise_correlation not in measured:
            with np.errstate(all="ignore"):
                measured[self.noise_correlation] = measure_correlations(self)
        return measured[self.noise_correlation]

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        """For each adjustable property of the law: what was asked, and what resulted."""
        return {**self.solved, **self._copula_correlations()}

    def describe(self) -> list[str]:
        """Its notes, each property that was asked for, and the outcomes' correlation."""
        lines = list(self.notes)
        for name, (asked, achieved) in self.achieved().items():
            if asked is not None:
                lines.append(f"{name}: asked {asked}, achieved {round(achieved, 12):z.4g}")
            elif name in self.solved:
                lines.append(f"{name}: {achieved:.6g}")
            elif name in self._copula_correlations():
                lines.append(f"{name}: {achieved:.3g}")
        return lines
