"""The `parametric` generator: its columns' types, its missing values and its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression, Scope
from simstudy.interfaces import (
    Array,
    Batch,
    Column,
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
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.parametric.draws import has_mean
from simstudy_plugins.generators.parametric.options import CLUSTER_SIZE, Declaration
from simstudy_plugins.generators.parametric.potential_outcomes import DeclaredOutcomes, computed
from simstudy_plugins.numerics.integration import Averager
from simstudy_plugins.numerics.noise import Noise, TrialNoise

MAX_NUMBERS = 1_000_000_000
_TRIAL_ROWS = 512
_SUPPORTS = {"positive": Support(0), "unit": Support(0, 1), "count": Support(0, whole=True)}


@attrs.frozen(kw_only=True, slots=False)
class Parametric(Declaration, Adjustable):
    """Variables drawn in order from expressions."""

    def prepare(self, context: PrepareContext) -> Sampler:
        with np.errstate(all="ignore"):
            return ParametricSampler(self)


class ParametricSampler(LawSampler):
    def __init__(self, law: Declaration) -> None:
        self.law = law
        self.constants: dict[str, Array] = {}
        for name, expression in law.constants.items():
            with under("constants", name):
                self.constants[name] = expression.evaluate(Scope(self.constants.__getitem__))
        count = 32 if law.per_replicate else 1
        self.levels: tuple[float, float] | None = None
        noise = TrialNoise(count, _TRIAL_ROWS // min(count, 8))
        trial = DeclaredOutcomes(
            law, None, noise, self.fixed_values(Streams().over(range(count)))
        ).observed
        types = {name: self._column(name, trial[name]) for name in law.visible}
        self._widths = {k: len(v) for k, v in trial.items() if np.ndim(v) == 3}
        if law.treatment:
            self.levels, types[law.treatment] = self._treatment(types[law.treatment], trial)
        if law.outcome:
            is_binary = types[law.outcome].is_binary
            self.support = (
                BINARY if is_binary else _SUPPORTS.get(self._support(law.outcome), Support())
            )
        roles = {"treatment": law.treatment, "outcome": law.outcome}
        if vector := self._widths.keys() & roles.values():
            raise InputError(
                "the treatment and outcome cannot be vectors", "variables", vector.pop()
            )
        if law.cluster:
            roles["cluster"], types = law.cluster.id, {law.cluster.id: Column("integer"), **types}
        named = {role: name for role, name in roles.items() if name}
        self._full = Schema(types, named | {"covariates": law.chosen_covariates}, self._latent())
        gaps = {name: attrs.evolve(types[name], incomplete=True) for name in law.missing}
        self._schema = attrs.evolve(self._full, columns=types | gaps)

    @property
    def schema(self) -> Schema:
        return self._schema

    def _support(self, name: str) -> str:
        tree = self.law.variables[name].tree
        return DISTRIBUTIONS[tree.distribution].support if isinstance(tree, Draw) else ""

    def _column(self, name: str, values: Array) -> Column:
        """The type that a draw has, or else the one that a trial shows."""
        tree, support = self.law.variables[name].tree, self._support(name)
        width = len(values) if values.ndim == 3 else None
        if not np.isfinite(values).all():
            raise InputError(f'"{name}" is sometimes infinite', "variables", name)
        if support == "binary":
            return Column("binary", width=width)
        if support in ("positive", "unit", "interval"):
            return Column(width=width)
        kind = Column.of_numbers(values).kind
        is_unbounded = any(
            isinstance(node, Draw) and node.distribution in ("poisson", "negative_binomial")
            for node in (tree.walk() if support else ())
        )
        if kind == "binary" and (is_unbounded or values.min() == values.max()):
            kind = "integer"
        return Column(kind, width=width)

    def _treatment(
        self, column: Column, trial: Mapping[str, Array]
    ) -> tuple[tuple[float, float] | None, Column]:
        if column.kind == "binary":
            return (0, 1), column
        values = np.unique(trial[str(self.law.treatment)]).tolist()
        if len(values) != 2:
            return None, column
        labels = tuple(int(x) if column.kind == "integer" else x for x in values)
        return (values[0], values[1]), Column("category", labels)

    def _latent(self) -> frozenset[str]:
        law, names = self.law, set(self.hidden_names()) - COUNTERFACTUALS
        if law.treatment and law.outcome:
            names |= {"y0", "y1"}
            between = law.ancestors[law.outcome].intersection(law.affected) - {law.outcome}
            is_direct = not any(law.variables[name].tree.is_random for name in between)
            if is_direct and self.levels and has_mean(law.variables[law.outcome].tree):
                names |= {"mean0", "mean1"}
        if law.treatment and self.levels:
            tree = law.variables[law.treatment].tree
            names |= {"propensity"} if tree.is_random and has_mean(tree) else set()
        return frozenset(names)

    def hidden_names(self) -> Sequence[str]:
        law = self.law
        return [
            *law.constants,
            *law.per_replicate,
            *law.hidden,
            *[CLUSTER_SIZE] * bool(law.cluster),
        ]

    def check(self, n: int) -> None:
        width = sum(self._widths.get(name, 1) for name in self.law.variables)
        if n * width > MAX_NUMBERS:
            raise InputError(f"a data set may hold at most {MAX_NUMBERS:,} numbers")

    def fixed_values(self, streams: Streams) -> Mapping[str, Array]:
        values = dict(self.constants)
        if self.law.per_replicate:
            noise = Noise(streams.child("per_replicate").generators(), 1)
            for name, expression in self.law.per_replicate.items():
                values[name] = computed("per_replicate", name, expression, values, noise)
        return values

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        law = self.law
        names = [*names, *(law.cluster.size.names if law.cluster else ())]
        return any(law.per_replicate.keys() & law.ancestors.get(name, ()) for name in names)

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> PotentialOutcomes:
        return DeclaredOutcomes(self.law, self.levels, noise, fixed)

    @property
    def is_ragged(self) -> bool:
        size = self.law.cluster and self.law.cluster.size
        return bool(size and (size.tree.is_random or set(size.names) - set(self.constants)))

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        full = attrs.evolve(super().batch(units, streams), schema=self._full)
        for name in filter(None, (self.law.treatment, self.law.outcome)):
            is_coded = self._full.columns[name].is_binary and self._support(name) != "binary"
            if is_coded and ((full[name] != 0) & (full[name] != 1)).any():
                raise InputError(
                    f'"{name}" is nearly always binary, but not always', "variables", name
                )
        if not self.law.missing:
            return full
        columns = dict(full.columns)
        for name, expression in self.law.missing.items():
            chance = computed("missing", name, expression, units.observed, units.noise)
            if ((chance < 0) | (chance > 1)).any():
                raise InputError("a chance of being missing is between 0 and 1", "missing", name)
            is_lost = units.noise.uniform(("missing", name), self._widths.get(name)) < chance
            columns[name] = np.where(is_lost, np.nan, full[name])
        return attrs.evolve(full, schema=self._schema, columns=columns, full=full)

    def parameters(self) -> Mapping[str, Truth]:
        """Constants and per-replicate variables by name, and the outcome's `mean`."""
        law, truths = self.law, {}
        if law.outcome:
            truths["mean"] = self.expectation(partial(_outcome_mean, law.outcome), [law.outcome])
        for name in (*law.constants, *law.per_replicate):
            width = self._widths.get(name)
            for index in range(width) if width else [None]:
                label = name if index is None else f"{name}[{index}]"
                truths[label] = self._fixed_truth(partial(_element, name, index), [name])
        return truths

    def declare(self, expression: Expression) -> Truth:
        names = expression.reads([*self.law.ancestors, *self.schema.latent])
        if not set(names) <= {*self.law.constants, *self.law.per_replicate}:
            return super().declare(expression)
        return self._fixed_truth(lambda fixed: expression.evaluate(Scope(fixed.__getitem__)), names)

    def _fixed_truth(
        self, of: Callable[[Mapping[str, Array]], Array], names: Sequence[str]
    ) -> Truth:
        def values(streams: Streams) -> Array:
            if (value := of(self.fixed_values(streams))).ndim > 2:
                raise InputError("an estimand is one number, not a vector")
            return np.broadcast_to(value, (len(streams), 1))[:, 0]

        if self.law.per_replicate.keys() & names:
            return ReplicateTruth(lambda batch: Value(values(batch.streams)))
        return LawTruth(lambda _: Value(values(Streams())[0]))


def _element(name: str, index: int | None, fixed: Mapping[str, Array]) -> Array:
    return fixed[name] if index is None else fixed[name][index]


def _outcome_mean(name: str, units: PotentialOutcomes, average: Averager) -> Array:
    return average(np.broadcast_to(units.observed[name], units.noise.shape))
