"""A declared law's variables, computed in order, with the same noise under either arm.

What the treatment does not affect is drawn once. A *world* is those values, with the treatment set
and with the variables that it affects computed anew.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, normal_quantile
from simstudy.interfaces import FloatArray, InputError, IntArray, under
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes
from simstudy_plugins.generators.parametric.draws import conditional_mean, draw_variable, has_mean
from simstudy_plugins.generators.parametric.hidden_causes import HiddenCauses
from simstudy_plugins.generators.parametric.options import CLUSTER_SIZE, Cluster, Declaration
from simstudy_plugins.numerics.noise import Noise, PopulationNoise

MAX_ROWS = 100_000_000


class Arms(NamedTuple):
    """The two values of a treatment, as the declared expressions see them."""

    control: float
    treated: float

    def value(self, arm: Arm) -> FloatArray:
        """The treatment's value in arm 0 or 1."""
        return np.asarray(self.control + (self.treated - self.control) * arm, dtype=float)

    def coded(self, value: FloatArray) -> FloatArray:
        """The inverse of `value`. It also turns the treatment's mean into the propensity."""
        if self == (0, 1):
            return value
        return (value - self.control) / (self.treated - self.control)


@attrs.frozen
class _World:
    """Variables by name: all of them for each unit, and the clusters' own for each cluster."""

    by_unit: dict[str, FloatArray]
    by_cluster: dict[str, FloatArray]

    def copy(self) -> _World:
        return _World(dict(self.by_unit), dict(self.by_cluster))


class DeclaredOutcomes(PotentialOutcomes):
    """The units of a declared law.

    Attributes:
        declaration: The law.
        arms: The treatment's two values. None stands for a dose: arm 0 is then the dose that was
            drawn, and arm 1 is one unit more.
        labels: Those of each variable that is stored as a category.
    """

    def __init__(
        self,
        declaration: Declaration,
        arms: Arms | None,
        labels: Mapping[str, tuple[float, ...]],
        noise: Noise,
        fixed: Mapping[str, FloatArray],
    ) -> None:
        self.declaration = declaration
        self.arms = arms
        self.labels = labels
        self.noise = noise
        self._cluster_noise = noise
        self._cluster_of_unit: IntArray | None = None
        self._unaffected = _World(dict(fixed), dict(fixed))
        self._worlds_by_arm: dict[int, _World] = {}

        names = [name for name in declaration.variables if name not in declaration.affected]
        if declaration.cluster:
            cluster_level = [name for name in names if declaration.is_cluster_level(name)]
            sizes = self._draw_clusters(declaration.cluster, cluster_level)
            self._add_members(sizes)
        self._complete(self._unaffected, names)

    def _draw_clusters(self, cluster: Cluster, names: list[str]) -> FloatArray:
        """Draw the clusters' own variables, and return their sizes, `(replicates, clusters)`."""
        values = self._unaffected.by_cluster
        shape = self._cluster_noise.shape
        values[cluster.id] = np.broadcast_to(np.arange(shape[1], dtype=float), shape)

        # The size may use some of the variables, and others may use the size.
        after_size = [name for name in names if CLUSTER_SIZE in self.declaration.ancestors[name]]
        for name in names:
            if name not in after_size:
                values[name] = self._draw(name, values, self._cluster_noise)
        values[CLUSTER_SIZE] = np.broadcast_to(self._draw_sizes(cluster, values), shape)
        for name in after_size:
            values[name] = self._draw(name, values, self._cluster_noise)
        return values[CLUSTER_SIZE]

    def _draw_sizes(self, cluster: Cluster, earlier: Mapping[str, FloatArray]) -> FloatArray:
        with under("cluster", "size"):
            cluster.size.reads(earlier)
        sizes = draw_variable("cluster", "size", cluster.size, earlier, self._cluster_noise)
        if self._cluster_noise.is_extreme:
            return np.maximum(sizes, 0)
        if sizes.ndim > 2 or ((sizes < 0) | (sizes % 1 != 0)).any():
            raise InputError(
                "a cluster's size must be a whole number, 0 or more", "cluster", "size"
            )
        return sizes

    def _add_members(self, sizes: FloatArray) -> None:
        """Give each cluster its members, who share its variables and have noise of their own."""
        if self.noise.is_population:
            # One member stands for them all, and is weighted by their number.
            self.cluster_size = sizes
        else:
            # The replicates of one block have the same sizes: see `is_ragged`.
            members = sizes[0]
            if members.sum() > MAX_ROWS:
                raise InputError(
                    f"a data set may have at most {MAX_ROWS:,} rows", "cluster", "size"
                )
            self._cluster_of_unit = np.repeat(np.arange(len(members)), members.astype(np.intp))
            self.noise = Noise(self._cluster_noise.generators, len(self._cluster_of_unit))
        for name, values in self._unaffected.by_cluster.items():
            self._unaffected.by_unit[name] = self._for_members(values)

    def _for_members(self, values: FloatArray) -> FloatArray:
        """From a value for each cluster to one for each unit."""
        is_common = np.ndim(values) == 0 or values.shape[-1] == 1
        if self._cluster_of_unit is None or is_common:
            return values
        return values[..., self._cluster_of_unit]

    def _draw(self, name: str, earlier: Mapping[str, FloatArray], noise: Noise) -> FloatArray:
        expression = self.declaration.variables[name]
        reuses_noise = name in self.declaration.affected
        return draw_variable("variables", name, expression, earlier, noise, reuses_noise)

    def _complete(self, world: _World, names: Iterable[str]) -> None:
        """Add, in order, those of the variables that the world lacks."""
        for name in names:
            if name in world.by_unit:
                continue
            if self.declaration.is_cluster_level(name):
                world.by_cluster[name] = self._draw(name, world.by_cluster, self._cluster_noise)
                world.by_unit[name] = self._for_members(world.by_cluster[name])
            else:
                world.by_unit[name] = self._draw(name, world.by_unit, self.noise)

    def _intervened(self, arm: Arm) -> _World:
        """The treatment set to `arm`, with none of the variables that it affects."""
        world = self._unaffected.copy()
        # The treatment that was drawn is in place already, for units and for clusters.
        if arm is not self.treatment:
            self._set_treatment(world.by_unit, arm)
            self._set_treatment(world.by_cluster, arm)
        return world

    def _world(self, arm: Arm, outcome: FloatArray | None = None) -> _World:
        """The variables when the treatment is set to `arm`, and the outcome too if it is given."""
        world = self._intervened(arm)
        if outcome is not None:
            world.by_unit[self._outcome_name] = outcome
        self._complete(world, self.declaration.affected)
        return world

    def _set_treatment(self, values: dict[str, FloatArray], arm: Arm) -> None:
        name = self._treatment_name
        if self.arms is not None:
            values[name] = self.arms.value(arm)
        elif name in values:
            values[name] = values[name] + arm

    def _world_of_arm(self, arm: int) -> _World:
        """An arm's world, as far as the outcome's causes."""
        if arm not in self._worlds_by_arm:
            causes = self.declaration.ancestors[self._outcome_name] - {self._outcome_name}
            world = self._worlds_by_arm[arm] = self._intervened(arm)
            self._complete(world, [name for name in self.declaration.affected if name in causes])
        return self._worlds_by_arm[arm]

    @property
    def _treatment_name(self) -> str:
        return self.declaration.roles["treatment"]

    @property
    def _outcome_name(self) -> str:
        return self.declaration.roles["outcome"]

    def _coded(self, treatment: FloatArray) -> FloatArray:
        return treatment if self.arms is None else self.arms.coded(treatment)

    @cached_property
    def treatment(self) -> FloatArray:
        """The treatment that its expression drew: 0 or 1 if it has two values, or else the dose."""
        return self._coded(self._unaffected.by_unit[self._treatment_name])

    @cached_property
    def propensity(self) -> FloatArray:
        """The mean of the treatment's expression, given all that comes before it."""
        return self._propensity_given(self._unaffected.by_unit)

    def _propensity_given(self, values: Mapping[str, FloatArray]) -> FloatArray:
        """The treatment's mean given these values, or where it has no formula, its value."""
        name = self._treatment_name
        if not has_mean(self.declaration.variables[name].tree):
            return self._coded(values[name])
        return self._coded(self._mean_of(name, values))

    def _mean_of(self, name: str, earlier: Mapping[str, FloatArray]) -> FloatArray:
        expression = self.declaration.variables[name]
        with under("variables", name):
            return conditional_mean(expression, earlier, is_extreme=self.noise.is_extreme)

    def given_covariates(self, of_propensity: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Its mean over those causes of the treatment that are not covariates."""
        hidden_causes = HiddenCauses.of(self.declaration)
        if not hidden_causes.redrawn:
            return of_propensity(self.propensity)
        assert isinstance(self.noise, PopulationNoise)
        return hidden_causes.average(
            lambda values: of_propensity(self._propensity_given(values)),
            self._unaffected.by_unit,
            self.noise,
        )

    def cluster_size_under(self, arm: int) -> FloatArray | None:
        """The size that each point's cluster would have in an arm."""
        cluster = self.declaration.cluster
        if cluster is None or not self.declaration.sizes_follow_treatment:
            return self.cluster_size
        return self._draw_sizes(cluster, self._intervened(arm).by_cluster)

    @cached_property
    def observed(self) -> Mapping[str, FloatArray]:
        """Every variable, constant and per-replicate value by name, with no intervention."""
        if not self.declaration.treatment:
            return self._stored(self._unaffected.by_unit)
        values = self._world(self.treatment).by_unit
        return self._stored(values) | {self._treatment_name: self._stored_treatment}

    @property
    def _stored_treatment(self) -> FloatArray:
        name = self._treatment_name
        if self.arms is None and name in self.labels:
            return _codes(self.treatment, self.labels[name])
        return self.treatment

    def _stored(self, values: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """The variables as a block stores them, with each category's position for its value."""
        categories = [name for name in self.labels if name != self.declaration.treatment]
        return values | {name: _codes(values[name], self.labels[name]) for name in categories}

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """Every variable, with those that follow from these two computed anew."""
        return self._stored(self._world(treatment, outcome).by_unit) | {
            self._treatment_name: treatment
        }

    def outcome(self, arm: Arm) -> FloatArray:
        """The outcome in the world where the treatment is `arm`."""
        world = self._world_of_arm(arm) if isinstance(arm, int) else self._world(arm)
        self._complete(world, [self._outcome_name])
        return world.by_unit[self._outcome_name]

    def mean(self, arm: int) -> FloatArray:
        """The mean given any mediators too. Where it has no formula, the outcome stands in."""
        expression = self.declaration.variables[self._outcome_name]
        if not has_mean(expression.tree):
            return self.outcome(arm)
        return self._mean_of(self._outcome_name, self._world_of_arm(arm).by_unit)

    def observed_mean(self) -> FloatArray:
        """The outcome's mean given all before it, or else the outcome, with no intervention."""
        name, treatment = self._outcome_name, self.declaration.treatment
        values = self._world(self.treatment) if treatment else self._unaffected
        if not has_mean(self.declaration.variables[name].tree):
            return values.by_unit[name]
        return self._mean_of(name, values.by_unit)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The normal score of the outcome's one draw, which both arms share."""
        name = self._outcome_name
        nodes = self.declaration.variables[name].tree.walk()
        draws = [node for node in nodes if isinstance(node, Draw)]
        if len(draws) != 1 or self.declaration.is_cluster_level(name):
            raise InputError("the outcome must hold exactly one draw for each individual")
        kind = DISTRIBUTIONS[draws[0].distribution].noise
        score = self.noise.standard(kind, (name, draws[0]))
        if kind == "uniform":
            score = normal_quantile(score)
        return score, score

    def baseline(self, name: str) -> FloatArray:
        """A variable that the treatment does not affect. Any other name is a `KeyError`."""
        if name == self.declaration.treatment:
            raise KeyError(name)
        return self._unaffected.by_unit[name]


def _codes(values: FloatArray, labels: tuple[float, ...]) -> FloatArray:
    """The position of each value among the labels."""
    if labels == tuple(range(len(labels))):
        return values
    order = np.argsort(labels)
    return order[np.searchsorted(labels, values, sorter=order)].astype(float)
