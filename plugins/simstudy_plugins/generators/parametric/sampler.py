"""A declared law's data sets, their missing values, and its truths."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter

import attrs
import numpy as np

from simstudy.expressions import Categories, Expression, Scope
from simstudy.interfaces import (
    Batch,
    FloatArray,
    InputError,
    LawTruth,
    ReplicateTruth,
    Schema,
    Streams,
    Truth,
    Value,
    kept_rows,
)
from simstudy_plugins.causal.estimands import (
    CAUSAL_ESTIMANDS,
    CausalEstimand,
    Contrast,
    Population,
)
from simstudy_plugins.causal.law import LawSampler
from simstudy_plugins.causal.linearity import averaged_among
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.parametric import obstacles
from simstudy_plugins.generators.parametric.algebra import Algebra
from simstudy_plugins.generators.parametric.columns import (
    check_role_types,
    complete_schema,
    declared_ranges,
    has_finite_mean,
    is_bounded_dose,
    outcome_support,
    treatment_arms,
)
from simstudy_plugins.generators.parametric.declaration import TIME, Declaration
from simstudy_plugins.generators.parametric.draws import draw_variable
from simstudy_plugins.generators.parametric.hidden_causes import INNER_POINTS, HiddenCauses
from simstudy_plugins.generators.parametric.potential_outcomes import DeclaredOutcomes
from simstudy_plugins.generators.parametric.screening import screen
from simstudy_plugins.numerics.integration import Integrator
from simstudy_plugins.numerics.noise import Noise, TrialNoise

MAX_NUMBERS = 1_000_000_000
#: The replicates and rows of the trial that shows a law's faults before it is run. Values that are
#: drawn once a replicate need many replicates to show theirs.
_TRIAL_SHAPE = (1, 512)
_PER_REPLICATE_TRIAL_SHAPE = (32, 64)


class ParametricSampler(LawSampler):
    """Draws from a declared law.

    Attributes:
        declaration: The law.
        constants: The values of its constants.
        arms: The treatment's values, or None if it is a dose or there is none.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.constants = declaration.constant_values()
        self._last_fixed: tuple[Streams, Mapping[str, FloatArray]] | None = None

        trial = self._trial()
        self._widths = {name: len(values) for name, values in trial.items() if np.ndim(values) == 3}
        ranges = declared_ranges(declaration, self.constants)
        check_role_types(declaration, ranges, trial)
        self.arms = treatment_arms(declaration, self.constants, ranges)
        self._has_finite_mean = {
            name: has_finite_mean(expression, self.constants, ranges)
            for name, expression in declaration.variables.items()
        }
        self.sizes_follow_treatment = declaration.sizes_follow_treatment
        self.is_selected = declaration.is_selected
        self.obstacle_to_adjusting = obstacles.to_adjusting(declaration)
        self._is_bounded_dose = is_bounded_dose(declaration, ranges, self.arms)
        self._complete_schema = complete_schema(
            declaration, self.constants, ranges, self.arms, self.hidden_names()
        )
        self._labels = {
            name: tuple(map(float, column.labels))
            for name, column in self._complete_schema.columns.items()
            if column.labels and name not in declaration.text_labels
        }
        if declaration.cluster and declaration.reads_other_members:
            members = float(np.mean(trial[declaration.size_name]))
            self.cost = int(max(members, 1) * self._numbers_per_row)

        if self.arms and (len(self.arms) > 2 or declaration.treatment in declaration.text_labels):
            control = self._complete_schema.columns[declaration.roles["treatment"]].labels[0]
            self.notes = [f"control: {control}"]

        columns = dict(self._complete_schema.columns)
        if declaration.outcome:
            outcome = declaration.outcome
            self.has_finite_means = self._has_finite_mean[outcome]
            column = columns[declaration.visible_roles["outcome"]]
            self.support = outcome_support(declaration.variables[outcome], column)
        for name in declaration.missing:
            columns[name] = attrs.evolve(columns[name], incomplete=True)
        self._schema = attrs.evolve(self._complete_schema, columns=columns)

    def _trial(self) -> Mapping[str, FloatArray]:
        """A few draws of every variable, always the same ones."""
        shape = _PER_REPLICATE_TRIAL_SHAPE if self.declaration.per_replicate else _TRIAL_SHAPE
        replicates, rows = shape
        fixed = self.fixed_values(Streams().over(range(replicates)))
        noise = TrialNoise(replicates, rows)
        trial = DeclaredOutcomes(self.declaration, None, {}, noise, fixed).observed
        for name in self.declaration.visible:
            if not np.isfinite(trial[name]).all():
                raise InputError(f'"{name}" is sometimes infinite', "variables", name)
        if self.declaration.is_censored and (trial[TIME] < 0).any():
            raise InputError("a time to an event, or to censoring, is below 0", "outcome")
        return trial

    @property
    def schema(self) -> Schema:
        """The visible variables, after the cluster's id if there is one."""
        return self._schema

    def fixed_names(self) -> Sequence[str]:
        """The constants and the per-replicate values."""
        return [*self.declaration.constants, *self.declaration.per_replicate]

    def hidden_names(self) -> Sequence[str]:
        """The fixed values, the hidden variables, and a unit's `cluster_size` and `position`."""
        declaration = self.declaration
        names = [*self.fixed_names(), *declaration.hidden]
        if declaration.cluster:
            names.append(declaration.size_name)
            if declaration.reads_position:
                names.append(declaration.position_name)
        return names

    @property
    def _numbers_per_row(self) -> int:
        return sum(self._widths.get(name, 1) for name in self.declaration.variables)

    def check(self, n: int) -> None:
        """Refuse a data set that is too large to hold."""
        if n * self._numbers_per_row > MAX_NUMBERS:
            raise InputError(f"a data set may hold at most {MAX_NUMBERS:,} numbers")

    # Drawing.

    def fixed_values(self, streams: Streams) -> Mapping[str, FloatArray]:
        """The constants, and each replicate's `per_replicate` values, `(replicates, 1)`."""
        if not self.declaration.per_replicate:
            return dict(self.constants)
        # Each truth asks again for those of the block that was just drawn.
        if self._last_fixed is not None and self._last_fixed[0] is streams:
            return self._last_fixed[1]
        values = dict(self.constants)
        noise = Noise(streams.child("per_replicate").generators(), 1)
        for name, expression in self.declaration.per_replicate.items():
            values[name] = draw_variable("per_replicate", name, expression, values, noise)
        self._last_fixed = streams, values
        return values

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        """Whether a `per_replicate` value is among their causes."""
        if not self.declaration.per_replicate:
            return False
        return not self.declaration.causes_of(names).isdisjoint(self.declaration.per_replicate)

    @property
    def is_ragged(self) -> bool:
        """Whether the clusters' sizes may differ, or only some of their members are kept."""
        return self.declaration.has_unequal_clusters or self._drops_members

    @property
    def _drops_members(self) -> bool:
        return self.declaration.cluster is not None and self.declaration.keep is not None

    def sampled_units(self, noise: Noise, fixed: Mapping[str, FloatArray]) -> PotentialOutcomes:
        """With `keep`, the first n that it keeps. With clusters, `batch` applies it instead."""
        if self.declaration.keep is None or self._drops_members:
            return self.potential_outcomes(noise, fixed)
        kept = screen(self.declaration, noise, fixed)
        noise.by_name |= kept.noise
        return self.potential_outcomes(noise, {**fixed, **kept.variables})

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The declared variables, as functions of this noise."""
        return DeclaredOutcomes(self.declaration, self.arms, self._labels, noise, fixed)

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets, with values deleted as `missing` says."""
        batch = attrs.evolve(super().batch(units, streams), schema=self._complete_schema)
        if self.declaration.missing:
            columns = dict(batch.columns)
            for name in self.declaration.missing:
                columns[name] = self._with_deletions(name, batch[name], units)
            batch = attrs.evolve(batch, schema=self._schema, columns=columns, full=batch)
        if not self._drops_members:
            return batch
        assert units.weights is not None
        if not units.weights.any(axis=1).all():
            raise InputError('"keep" holds for none of the rows', "keep")
        return kept_rows(batch, units.weights > 0)

    def _with_deletions(
        self, name: str, values: FloatArray, units: PotentialOutcomes
    ) -> FloatArray:
        expression = self.declaration.missing[name]
        variables = dict(units.observed)
        for category in self._labels.keys() & expression.names:
            variables[category] = np.take(self._labels[category], variables[category].astype(int))
        within = units.factual.within_cluster if isinstance(units, DeclaredOutcomes) else None
        chance = draw_variable("missing", name, expression, variables, units.noise, False, within)
        if ((chance < 0) | (chance > 1)).any():
            raise InputError("a chance of being missing is between 0 and 1", "missing", name)
        is_deleted = units.noise.uniform(("missing", name), self._widths.get(name)) < chance
        return np.where(is_deleted, np.nan, values)

    # Causal truths.

    def truths(self) -> Mapping[str, Truth]:
        """As for any law. One that cannot be computed says why, if it is asked for."""
        obstacle = obstacles.to_causal_truths(self.declaration, self._is_bounded_dose)
        if obstacle is None:
            return super().truths()
        refusal = LawTruth(partial(_refuse, obstacle))
        names = [estimand.name for estimand in CAUSAL_ESTIMANDS]
        if len(self.arm_labels) > 2:
            names = [f"{name}[{label}]" for name in names for label in self.arm_labels[1:]]
        return dict.fromkeys(names, refusal)

    def defines(self, estimand: CausalEstimand) -> bool:
        """As for any law, except that the number of members that `keep` leaves is not known."""
        if estimand.population is Population.CLUSTERS and self._drops_members:
            return False
        return super().defines(estimand)

    @property
    def knows_overlap(self) -> bool:
        """Unless `keep` changes it, since a chance that has no formula is integrated."""
        return not self.is_selected

    def exact_value(
        self, contrast: Contrast, fixed: Mapping[str, FloatArray], arm: int = 1
    ) -> float | None:
        """The contrast, if the variables cancel from the arms' means or from their difference."""
        algebra = Algebra(self.declaration, fixed, self.has_finite_means)
        compared = (0, arm)
        means = [algebra.mean_under(self.arms, compared[side]) for side in contrast.arms]
        if contrast is Contrast.DIFFERENCE:
            return (means[0] - means[1]).constant
        if any(mean.constant is None for mean in means):
            return None
        return float(contrast.of(*(np.array(mean.constant) for mean in means)))

    def has_no_effect(self, fixed: Mapping[str, FloatArray], arm: int) -> bool:
        """Whether the outcome is the same function of the noise in this arm as in the control."""
        algebra = Algebra(self.declaration, fixed, has_finite_mean=False)
        return algebra.mean_under(self.arms, arm) == algebra.mean_under(self.arms, 0)

    def exact_mean(self, fixed: Mapping[str, FloatArray]) -> float | None:
        """The outcome's mean, if no variable has a part in it."""
        if self.is_selected:
            return None
        return Algebra(self.declaration, fixed, self.has_finite_means).observed_mean().constant

    def integrator_for(self, population: Population) -> Integrator:
        """The overlap's weights take an inner integral if the treatment has hidden causes."""
        obstacle = obstacles.to_integrating_outcome(self.declaration)
        if obstacle is None and population in (Population.TREATED, Population.OVERLAP):
            obstacle = obstacles.to_integrating(self.declaration, [self.schema.role("treatment")])
        if obstacle is not None:
            raise InputError(obstacle)
        if population is Population.OVERLAP and HiddenCauses.of(self.declaration).redrawn:
            return attrs.evolve(self.integrator, cost=2 * INNER_POINTS)
        return self.integrator

    def stacks_replicates(self, population: Population) -> bool:
        """Unless a scrambling reads its own seed or the others, as clusters and `keep` do."""
        declaration = self.declaration
        if population is Population.OVERLAP and HiddenCauses.of(declaration).redrawn:
            return False
        return declaration.cluster is None and declaration.keep is None

    def under_other_values(
        self, units: PotentialOutcomes, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """What no `per_replicate` value affects is not computed again, in any arm."""
        assert isinstance(units, DeclaredOutcomes)
        return DeclaredOutcomes(
            self.declaration, self.arms, self._labels, units.noise, fixed, earlier=units
        )

    def outcome_mean(self) -> Truth:
        """As for any law, unless it depends on n."""
        obstacle = obstacles.to_integrating(self.declaration, [self.schema.role("outcome")])
        if obstacle is not None:
            return LawTruth(partial(_refuse, obstacle))
        return super().outcome_mean()

    # Truths other than the causal ones.

    def parameters(self) -> Mapping[str, Truth]:
        """The outcome's `mean`, and each constant and per-replicate value: `b`, or `beta[0]`."""
        declaration = self.declaration
        truths = {}
        if declaration.outcome and not declaration.is_censored:
            truths["mean"] = self.outcome_mean()
        for name in self.fixed_names():
            if name in self.constants and self.constants[name].ndim > 3:
                continue
            if name in self._widths:
                for index in range(self._widths[name]):
                    element = partial(_element, name, index)
                    truths[f"{name}[{index}]"] = self._fixed_truth(element, [name])
            else:
                truths[name] = self._fixed_truth(itemgetter(name), [name])
        return truths

    def declare(self, expression: Expression) -> Truth:
        """The truth of an expression. One of constants and per-replicate values alone is exact."""
        names = expression.reads([*self.variable_names(), *self.counterfactuals])
        obstacle = obstacles.to_integrating(self.declaration, names)
        if obstacle is not None:
            return LawTruth(partial(_refuse, obstacle))
        if not set(names).issubset(self.fixed_names()):
            return super().declare(expression)
        return self._fixed_truth(lambda fixed: expression.evaluate(Scope(fixed.__getitem__)), names)

    def variable_names(self) -> list[str]:
        """Its variables, and each under every intervention, as in `always.Y`."""
        return [*super().variable_names(), *self.declaration.world_variables]

    def averaged_names(self, expression: Expression) -> set[str]:
        """Beside the outcome, the variables of the interventions' worlds that are only averaged."""
        names = [name for name in expression.names if name in self.declaration.world_variables]
        return super().averaged_names(expression) | self.averaged_variables(expression, names)

    def averaged_variables(self, expression: Expression, names: Sequence[str]) -> set[str]:
        """Those of these variables, in any world, for which their conditional means will do."""
        declaration = self.declaration

        def has_mean_for_all(name: str) -> bool:
            _, variable = declaration.world_variables.get(name, (None, name))
            # The mean is for everyone, and not for those whom its own draw puts in the data.
            selects = variable in (*declaration.causes_of_keeping, *declaration.causes_of_size)
            # Nor may its own noise reach it from another world, as with `A: always.Y > never.Y`.
            is_copied = variable in declaration.causes_across_worlds
            is_number = variable not in declaration.text_labels
            has_mean = self._has_finite_mean.get(variable, False) and is_number
            return has_mean and not selects and not is_copied

        return averaged_among(expression, set(filter(has_mean_for_all, names)))

    def value_of(
        self, units: PotentialOutcomes, name: str, is_averaged: bool
    ) -> FloatArray | Categories:
        """A variable's value, or its conditional mean, in the world that its name gives."""
        declaration = self.declaration
        assert isinstance(units, DeclaredOutcomes)
        world, variable = units.factual, name
        if name in declaration.world_variables:
            world_name, variable = declaration.world_variables[name]
            world = units.worlds[world_name]
        elif (
            name not in declaration.variables
            or name == self.schema.roles.get("outcome")
            or (name in self.schema.columns and not is_averaged)
        ):
            return super().value_of(units, name, is_averaged)
        else:
            # The noise is taken in one order, whatever the estimand reads first.
            world.complete(declaration.variables)
        values = world.mean_of(variable) if is_averaged else world[variable]
        if variable in declaration.text_labels:
            return Categories(name, values, declaration.text_labels[variable])
        return values

    def _fixed_truth(
        self, compute: Callable[[Mapping[str, FloatArray]], FloatArray], names: Sequence[str]
    ) -> Truth:
        """The truth that `compute` takes from the fixed values, of which it reads `names`."""

        def by_replicate(streams: Streams) -> FloatArray:
            value = compute(self.fixed_values(streams))
            if value.ndim > 2:
                raise InputError("an estimand is one number, not a vector")
            return np.broadcast_to(value, (len(streams), 1))[:, 0]

        if any(name in self.declaration.per_replicate for name in names):
            return ReplicateTruth(lambda batch: Value(by_replicate(batch.streams)))
        return LawTruth(lambda _: Value(by_replicate(Streams())[0]))


def _element(name: str, index: int, fixed: Mapping[str, FloatArray]) -> FloatArray:
    return fixed[name][index, ...]


def _refuse(cause: str, tolerance: float) -> Value:
    raise InputError(cause)
