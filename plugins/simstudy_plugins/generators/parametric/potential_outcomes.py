"""A declared law's variables, computed in order, with the same noise under either arm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression, normal_quantile
from simstudy.interfaces import Array, InputError, under
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.parametric import draws
from simstudy_plugins.generators.parametric.options import CLUSTER_SIZE, Declaration
from simstudy_plugins.numerics.noise import Noise

MAX_ROWS = 100_000_000


def computed(
    section: str,
    name: str,
    expression: Expression,
    values: Mapping[str, Array],
    noise: Noise,
    shared: bool = False,
) -> Array:
    with under(section, name):
        try:
            value = draws.drawn(name, expression, values, noise, shared)
        except InputError as error:
            error.cause = f'"{name}": {error.cause}'
            raise
        if np.isnan(value).any():
            raise InputError(f'"{name}" is sometimes undefined, as log(-1) or 0/0 would be')
    return value


class DeclaredOutcomes(PotentialOutcomes):
    """`levels` are the treatment's two values. None is a dose, and arm 1 is then one unit more."""

    def __init__(
        self,
        law: Declaration,
        levels: tuple[float, float] | None,
        noise: Noise,
        fixed: Mapping[str, Array],
    ) -> None:
        self.law, self.levels = law, levels
        self.noise = self._cluster_noise = noise
        self._values, self._by_cluster = dict(fixed), dict(fixed)
        self._member: Array | None = None
        self._worlds: dict[float, dict[str, Array]] = {}
        unaffected = [name for name in law.variables if name not in law.affected]
        if law.cluster:
            self._form_clusters([name for name in unaffected if name in law.cluster.variables])
        self._extend(
            self._values, self._by_cluster, [k for k in unaffected if k not in self._values]
        )

    def _form_clusters(self, names: list[str]) -> None:
        """Draw the clusters' own variables and sizes, and then give each its members."""
        law, noise, values = self.law, self.noise, self._by_cluster
        assert law.cluster is not None
        values[law.cluster.id] = np.broadcast_to(np.arange(float(noise.shape[1])), noise.shape)
        early = [name for name in names if CLUSTER_SIZE not in law.ancestors[name]]
        for name in early:
            values[name] = computed("variables", name, law.variables[name], values, noise)
        with under("cluster", "size"):
            law.cluster.size.reads(values)
        size = computed("cluster", "size", law.cluster.size, values, noise)
        if size.ndim > 2 or ((size < 0) | (size % 1 != 0)).any():
            raise InputError(
                "a cluster's size must be a whole number, 0 or more", "cluster", "size"
            )
        values[CLUSTER_SIZE] = size = np.broadcast_to(size, noise.shape)
        for name in (name for name in names if name not in early):
            values[name] = computed("variables", name, law.variables[name], values, noise)
        if noise.is_population:
            self.cluster_size = size
        elif size[0].sum() > MAX_ROWS:
            raise InputError(f"a data set may have at most {MAX_ROWS:,} rows", "cluster", "size")
        else:
            self._member = np.repeat(np.arange(noise.shape[1]), size[0].astype(np.intp))
            self.noise = Noise(noise.generators, len(self._member))
        self._values = {name: self._for_members(value) for name, value in values.items()}

    def _for_members(self, value: Array) -> Array:
        is_spread = self._member is not None and np.shape(value)[-1:] not in ((), (1,))
        return value[..., self._member] if is_spread else value

    def _extend(
        self, values: dict[str, Array], by_cluster: dict[str, Array], names: Iterable[str]
    ) -> None:
        law = self.law
        for name in names:
            arguments, shared = ("variables", name, law.variables[name]), name in law.affected
            if law.cluster and name in law.cluster.variables:
                by_cluster[name] = computed(*arguments, by_cluster, self._cluster_noise, shared)
                values[name] = self._for_members(by_cluster[name])
            else:
                values[name] = computed(*arguments, values, self.noise, shared)

    def _world(self, arm: Array, outcome: Array | None = None) -> dict[str, Array]:
        """The variables when the treatment is set to `arm`, and the outcome too if it is given."""
        law, values, by_cluster = self.law, dict(self._values), dict(self._by_cluster)
        name = str(law.treatment)
        for level in (values, by_cluster) if arm is not self.treatment else ():
            if self.levels:
                level[name] = np.asarray(
                    self.levels[0] + (self.levels[1] - self.levels[0]) * arm, float
                )
            elif name in level:
                level[name] = level[name] + arm
        if outcome is not None:
            values[str(law.outcome)] = outcome
        self._extend(values, by_cluster, [k for k in law.affected if k not in values])
        return values

    def _under(self, arm: int) -> dict[str, Array]:
        if arm not in self._worlds:
            self._worlds[arm] = self._world(arm)
        return self._worlds[arm]

    def _coded(self, treatment: Array) -> Array:
        if self.levels in (None, (0, 1)):
            return treatment
        return (treatment - self.levels[0]) / (self.levels[1] - self.levels[0])

    @cached_property
    def treatment(self) -> Array:
        return self._coded(self._values[str(self.law.treatment)])

    @cached_property
    def propensity(self) -> Array:
        return self._coded(draws.mean(self.law.variables[str(self.law.treatment)], self._values))

    @cached_property
    def observed(self) -> Mapping[str, Array]:
        if not self.law.treatment:
            return self._values
        return self._world(self.treatment) | {self.law.treatment: self.treatment}

    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        return self._world(treatment, outcome) | {str(self.law.treatment): treatment}

    def outcome(self, arm: Array) -> Array:
        return (self._world(arm) if np.ndim(arm) else self._under(arm))[str(self.law.outcome)]

    def mean(self, arm: int) -> Array:
        """Given any mediators too. Where there is no formula, the outcome itself stands in."""
        expression = self.law.variables[str(self.law.outcome)]
        if draws.has_mean(expression.tree):
            return draws.mean(expression, self._under(arm))
        return self.outcome(arm)

    def outcome_scores(self) -> tuple[Array, Array]:
        name = str(self.law.outcome)
        sites = [node for node in self.law.variables[name].tree.walk() if isinstance(node, Draw)]
        if len(sites) != 1 or (self.law.cluster and name in self.law.cluster.variables):
            raise InputError("the outcome must hold exactly one draw for each individual")
        if DISTRIBUTIONS[sites[0].distribution].noise == "normal":
            score = self.noise.normal((name, sites[0]))
        else:
            score = normal_quantile(self.noise.uniform((name, sites[0])))
        return score, score

    def baseline(self, name: str) -> Array:
        if name == self.law.treatment:
            raise KeyError(name)
        return self._values[name]
