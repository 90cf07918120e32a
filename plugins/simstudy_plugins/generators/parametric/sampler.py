"""The `parametric` generator: its data sets, their missing values, and its parameters' truths."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter

import attrs
import numpy as np

from simstudy.expressions import Expression, Scope
from simstudy.interfaces import (
    Batch,
    FloatArray,
    InputError,
    LawTruth,
    PrepareContext,
    ReplicateTruth,
    Sampler,
    Schema,
    Streams,
    Truth,
    Value,
    under,
)
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.causal.law import LawSampler
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.parametric.columns import (
    complete_schema,
    declared_support,
    outcome_support,
    treatment_arms,
)
from simstudy_plugins.generators.parametric.draws import draw_variable
from simstudy_plugins.generators.parametric.options import CLUSTER_SIZE, Declaration
from simstudy_plugins.generators.parametric.potential_outcomes import DeclaredOutcomes
from simstudy_plugins.numerics.integration import Averager
from simstudy_plugins.numerics.noise import Noise, TrialNoise

MAX_NUMBERS = 1_000_000_000
#: The replicates and rows of the trial that shows the columns' types. Values that are drawn once
#: a replicate need many replicates to show theirs.
_TRIAL_SHAPE = (1, 512)
_PER_REPLICATE_TRIAL_SHAPE = (32, 64)


@attrs.frozen(kw_only=True, slots=False)
class Parametric(Declaration, Adjustable):
    """Variables drawn in order from expressions.

    Its truths come from intervening on the treatment, with the same noise in both arms.
    """

    def prepare(self, context: PrepareContext) -> Sampler:
        """Evaluate the constants, and find the columns' types."""
        with np.errstate(all="ignore"):
            return ParametricSampler(self)


class ParametricSampler(LawSampler):
    """Draws from a declared law.

    Attributes:
        declaration: The law.
        constants: The values of its constants.
        arms: The treatment's two values, or None if it is a dose or there is none.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.constants: dict[str, FloatArray] = {}
        for name, expression in declaration.constants.items():
            with under("constants", name):
                self.constants[name] = expression.evaluate(Scope(self.constants.__getitem__))

        trial = self._trial()
        self._widths = {name: len(values) for name, values in trial.items() if np.ndim(values) == 3}
        self.arms = treatment_arms(declaration, trial)
        self._complete_schema = complete_schema(declaration, trial, self.arms, self.hidden_names())

        columns = dict(self._complete_schema.columns)
        if declaration.outcome:
            outcome = declaration.outcome
            self.support = outcome_support(declaration.variables[outcome], columns[outcome])
        for name in declaration.missing:
            columns[name] = attrs.evolve(columns[name], incomplete=True)
        self._schema = attrs.evolve(self._complete_schema, columns=columns)

    def _trial(self) -> Mapping[str, FloatArray]:
        """A few draws of every variable, always the same ones."""
        shape = _PER_REPLICATE_TRIAL_SHAPE if self.declaration.per_replicate else _TRIAL_SHAPE
        replicates, rows = shape
        fixed = self.fixed_values(Streams().over(range(replicates)))
        noise = TrialNoise(replicates, rows)
        return DeclaredOutcomes(self.declaration, None, noise, fixed).observed

    @property
    def schema(self) -> Schema:
        """The visible variables, after the cluster's id if there is one."""
        return self._schema

    def hidden_names(self) -> Sequence[str]:
        """The constants, per-replicate values and hidden variables, and the cluster's size."""
        declaration = self.declaration
        names = [*declaration.constants, *declaration.per_replicate, *declaration.hidden]
        if declaration.cluster:
            names.append(CLUSTER_SIZE)
        return names

    def check(self, n: int) -> None:
        """Refuse a data set that is too large to hold."""
        numbers_per_row = sum(self._widths.get(name, 1) for name in self.declaration.variables)
        if n * numbers_per_row > MAX_NUMBERS:
            raise InputError(f"a data set may hold at most {MAX_NUMBERS:,} numbers")

    # Drawing.

    def fixed_values(self, streams: Streams) -> Mapping[str, FloatArray]:
        """The constants, and each replicate's `per_replicate` values, `(replicates, 1)`."""
        values = dict(self.constants)
        if self.declaration.per_replicate:
            noise = Noise(streams.child("per_replicate").generators(), 1)
            for name, expression in self.declaration.per_replicate.items():
                values[name] = draw_variable("per_replicate", name, expression, values, noise)
        return values

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        """Whether these variables, or the clusters' sizes, descend from a `per_replicate` value."""
        declaration = self.declaration
        if declaration.cluster:
            names = [*names, *declaration.cluster.size.names]
        return any(
            ancestor in declaration.per_replicate
            for name in names
            for ancestor in declaration.ancestors.get(name, ())
        )

    @property
    def is_ragged(self) -> bool:
        """Whether the clusters' sizes are drawn, or use anything but constants."""
        if self.declaration.cluster is None:
            return False
        size = self.declaration.cluster.size
        return size.tree.is_random or any(name not in self.constants for name in size.names)

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The declared variables, as functions of this noise."""
        return DeclaredOutcomes(self.declaration, self.arms, noise, fixed)

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets, with values deleted as `missing` says."""
        complete = attrs.evolve(super().batch(units, streams), schema=self._complete_schema)
        self._check_binary_roles(complete)
        if not self.declaration.missing:
            return complete
        columns = dict(complete.columns)
        for name in self.declaration.missing:
            columns[name] = self._with_deletions(name, complete[name], units)
        return attrs.evolve(complete, schema=self._schema, columns=columns, full=complete)

    def _check_binary_roles(self, complete: Batch) -> None:
        """Refuse a treatment or outcome that only the trial showed to be binary, if it is not."""
        for name in self.declaration.roles.values():
            is_declared_binary = declared_support(self.declaration.variables[name]) == "binary"
            if is_declared_binary or not complete.schema.columns[name].is_binary:
                continue
            values = complete[name]
            if ((values != 0) & (values != 1)).any():
                raise InputError(
                    f'"{name}" is nearly always binary, but not always', "variables", name
                )

    def _with_deletions(
        self, name: str, values: FloatArray, units: PotentialOutcomes
    ) -> FloatArray:
        expression = self.declaration.missing[name]
        chance = draw_variable("missing", name, expression, units.observed, units.noise)
        if ((chance < 0) | (chance > 1)).any():
            raise InputError("a chance of being missing is between 0 and 1", "missing", name)
        is_deleted = units.noise.uniform(("missing", name), self._widths.get(name)) < chance
        return np.where(is_deleted, np.nan, values)

    # Truths other than the causal ones.

    def parameters(self) -> Mapping[str, Truth]:
        """The outcome's `mean`, and each constant and per-replicate value: `b`, or `beta[0]`."""
        declaration = self.declaration
        truths = {}
        if declaration.outcome:
            outcome = declaration.outcome
            truths["mean"] = self.expectation(partial(_observed_mean, outcome), [outcome])
        for name in (*declaration.constants, *declaration.per_replicate):
            if name in self._widths:
                for index in range(self._widths[name]):
                    element = partial(_element, name, index)
                    truths[f"{name}[{index}]"] = self._fixed_truth(element, [name])
            else:
                truths[name] = self._fixed_truth(itemgetter(name), [name])
        return truths

    def declare(self, expression: Expression) -> Truth:
        """The truth of an expression. One of constants and per-replicate values alone is exact."""
        declaration = self.declaration
        names = expression.reads([*declaration.ancestors, *self.schema.latent])
        fixed_names = {*declaration.constants, *declaration.per_replicate}
        if not fixed_names.issuperset(names):
            return super().declare(expression)
        return self._fixed_truth(lambda fixed: expression.evaluate(Scope(fixed.__getitem__)), names)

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


def _observed_mean(name: str, units: PotentialOutcomes, average: Averager) -> FloatArray:
    return average(np.broadcast_to(units.observed[name], units.noise.shape))
