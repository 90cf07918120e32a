"""A declared law's variables, with or without an intervention, as functions of the same noise.

A *world* sets some variables, and computes anew whatever follows from them. Everything else it
shares with the world in which nothing is set.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import BoolArray, FloatArray, InputError, under
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.draws import (
    WithinCluster,
    chance_above,
    chance_of,
    conditional_mean,
    draw_variable,
    has_mean,
)
from simstudy_plugins.generators.parametric.folding import names_that_matter
from simstudy_plugins.generators.parametric.members import (
    ClusterRows,
    Members,
    UnequalClusters,
    WholeClusters,
)
from simstudy_plugins.generators.parametric.options import Cluster
from simstudy_plugins.numerics.noise import Noise, PopulationNoise

#: What a variable is set to: a rule, or its values.
Setting = Expression | FloatArray


class World:
    """The variables under one intervention. Each is computed when it is first needed.

    Attributes:
        declaration: The law.
        noise: That of the clusters, or of the units if there are none.
        members: The rows on which the members' variables are computed.
        by_row: The values so far, for each of those rows.
        by_cluster: The clusters' own values so far, for each cluster.
    """

    def __init__(
        self, declaration: Declaration, noise: Noise, known: Mapping[str, FloatArray]
    ) -> None:
        """The world in which nothing is set, where some values are `known` already."""
        self.declaration = declaration
        self.noise = noise
        self.members = Members(noise)
        self.by_row = dict(known)
        self.by_cluster = dict(known)
        self._settings: Mapping[str, Setting] = {}
        self._unset: set[str] = set()
        self._other_worlds: Mapping[str, World] = {}
        self._means: dict[str, FloatArray] = {}

    def intervened(
        self, settings: Mapping[str, Setting], other_worlds: Mapping[str, World] | None = None
    ) -> World:
        """The world in which these variables are set, by rules that may read `other_worlds`."""
        ancestors = self.declaration.ancestors

        def is_shared(name: str) -> bool:
            return not any(cause != name and cause in ancestors[name] for cause in settings)

        world = World(self.declaration, self.noise, {})
        world.members = self.members
        world.by_row = {name: x for name, x in self.by_row.items() if is_shared(name)}
        world.by_cluster = {name: x for name, x in self.by_cluster.items() if is_shared(name)}
        world._settings = settings
        world._unset = set(settings)
        if other_worlds is not None:
            world._other_worlds = other_worlds
        return world

    def inherit(self, earlier: World) -> None:
        """Take what no `per_replicate` value affects from the same world of other replicates.

        It must have the same noise, no clusters, and no setting but the treatment's.
        """
        for name in earlier._common_variables:
            if name in earlier.by_row:
                self.by_row[name] = earlier.by_row[name]
            if name in earlier._means:
                self._means[name] = earlier._means[name]

    @cached_property
    def _common_variables(self) -> list[str]:
        """Those that it does not set, and that are the same for all `per_replicate` values."""
        declaration = self.declaration
        known = {name: self.by_row[name] for name in declaration.constants}
        known |= {name: x for name, x in self._settings.items() if not isinstance(x, Expression)}
        varying = set(declaration.per_replicate)
        for name, expression in declaration.variables.items():
            causes = names_that_matter(expression, expression.tree, known)
            if name not in known and not varying.isdisjoint(causes):
                varying.add(name)
        return [x for x in declaration.variables if x not in varying and x not in self._settings]

    # Reading it. Values are for the units of a data set, or for the points of a law.

    def __getitem__(self, name: str) -> FloatArray:
        self.complete(self.declaration.variables_behind([name]))
        return self.members.of_units(self.by_row[name])

    def values(self) -> dict[str, FloatArray]:
        """Every variable, constant and per-replicate value, by name."""
        self.complete(self.declaration.variables)
        return self.values_so_far()

    def values_so_far(self) -> dict[str, FloatArray]:
        """Those that have been computed."""
        return {name: self.members.of_units(x) for name, x in self.by_row.items()}

    def mean_of(self, name: str) -> FloatArray:
        """A variable's mean given all before it. Where that has no formula, it is the variable."""
        expression = self.declaration.variables[name]
        if name in self._settings or not has_mean(expression.tree):
            return self[name]
        if name not in self._means:
            self.complete(self.declaration.variables_behind(expression.names))
            with under("variables", name):
                self._means[name] = conditional_mean(
                    expression, self.by_row, None, self.noise.is_extreme, self.within_cluster
                )
        return self.members.of_units(self._means[name])

    def chance_above(self, name: str, time: float) -> FloatArray:
        """The chance, given all before it, that a variable which `has_survival` is above `time`."""
        expression = self.declaration.variables[name]
        self.complete(self.declaration.variables_behind(expression.names))
        with under("variables", name):
            chance = chance_above(
                expression, time, self.by_row, self.noise.is_extreme, self.within_cluster
            )
        return self.members.of_units(chance)

    def chance_of(self, name: str, value: float) -> FloatArray:
        """The chance, given all before it, that a draw from categories has this value."""
        expression = self.declaration.variables[name]
        chance = chance_of(expression, value, self.by_row, self.within_cluster)
        return self.members.of_units(chance)

    def is_kept(self, keep: Expression) -> BoolArray:
        """Which of the units meet the condition."""
        self.complete(self.declaration.causes_of_keeping)
        value = draw_variable(
            None, "keep", keep, self.by_row, self.members.noise, False, self.within_cluster
        )
        if value.ndim > 2:
            raise InputError('"keep" is one condition, not a vector', "keep")
        value = self.members.of_units(np.broadcast_to(value, self.members.noise.shape))
        is_kept: BoolArray = np.abs(value) > 0
        return is_kept

    def screened(self, keep: Expression) -> BoolArray:
        """As `is_kept`. The other points then take the values of one that is kept.

        They have no weight, but the law need not be defined for them: think of log(age - 17).
        """
        is_kept = self.is_kept(keep)
        if is_kept.any():
            # A scrambling with none of its own borrows the first that any has.
            points = is_kept.shape[1]
            own = is_kept.argmax(axis=1) + points * np.arange(len(is_kept))
            donor = np.where(is_kept.any(axis=1), own, is_kept.argmax())[:, None]
            source = np.where(is_kept, np.arange(is_kept.size).reshape(is_kept.shape), donor)
            for name in self.declaration.causes_of_keeping:
                width = self.by_row[name].shape[:-2]
                values = np.broadcast_to(self.by_row[name], (*width, *is_kept.shape))
                self.by_row[name] = values.reshape(*width, -1)[..., source]
        return is_kept

    # Computing it.

    @property
    def within_cluster(self) -> WithinCluster | None:
        """What computes `lag` and its like, if the rows hold whole clusters."""
        if isinstance(self.members, ClusterRows | UnequalClusters):
            return self.members.within_cluster
        return None

    def complete(self, names: Iterable[str]) -> None:
        """Compute, in order, those of the variables that it lacks."""
        for name in names:
            if name in self.by_row and name not in self._unset:
                continue
            if self.declaration.is_cluster_level(name):
                self._compute(name, self.by_cluster, self.noise, None)
                self.by_row[name] = self.members.spread(self.by_cluster[name])
            else:
                self._compute(name, self.by_row, self.members.noise, self.within_cluster)

    def _compute(
        self,
        name: str,
        values: dict[str, FloatArray],
        noise: Noise,
        within_cluster: WithinCluster | None,
    ) -> None:
        setting = self._settings.get(name)
        self._unset.discard(name)
        # A rule such as `A + 1` reads the value that the variable would have had.
        needs_draw = setting is None or (isinstance(setting, Expression) and name in setting.names)
        if needs_draw and name not in values:
            expression = self.declaration.variables[name]
            reuses_noise = name in self.declaration.affected
            values[name] = draw_variable(
                "variables", name, expression, values, noise, reuses_noise, within_cluster
            )
        if isinstance(setting, Expression):
            earlier = self._read_by_rule(name, setting)
            values[name] = draw_variable(
                "interventions", name, setting, earlier, noise, True, within_cluster
            )
        elif setting is not None:
            values[name] = setting

    def _read_by_rule(self, name: str, rule: Expression) -> dict[str, FloatArray]:
        """The values that the rule for a variable reads, in this world and in others."""
        declaration = self.declaration
        values = {}
        for used in rule.names:
            world, variable = self, used
            if used in declaration.world_variables:
                world_name, variable = declaration.world_variables[used]
                world = self._other_worlds[world_name]
            if variable in declaration.ancestors:
                world.complete(declaration.variables_behind([variable]))
                by_name = world.by_cluster if declaration.is_cluster_level(name) else world.by_row
                values[used] = by_name[variable]
        return values

    # Clusters.

    def draw_clusters(self, cluster: Cluster, names: list[str]) -> None:
        """Draw these of the clusters' own variables and their sizes, and give them members."""
        declaration, shape = self.declaration, self.noise.shape
        numbers = np.broadcast_to(np.arange(shape[1], dtype=float), shape)
        if isinstance(self.noise, PopulationNoise) and declaration.is_read(cluster.id):
            # A point's place in Sobol's sequence says much about its noise.
            numbers = np.random.default_rng([4, self.noise.seeds.start]).permuted(numbers, axis=1)
        self.by_cluster[cluster.id] = numbers

        # The size may use some of the variables, and others may use the size.
        after_size = [x for x in names if declaration.size_name in declaration.ancestors[x]]
        self.complete(name for name in names if name not in after_size)
        sizes = np.broadcast_to(self.cluster_sizes(cluster), shape)
        self.by_cluster[declaration.size_name] = sizes
        self.complete(after_size)

        position = self._add_members(sizes)
        self.by_row = {name: self.members.spread(x) for name, x in self.by_cluster.items()}
        self.by_row[declaration.position_name] = position

    def cluster_sizes(self, cluster: Cluster) -> FloatArray:
        """The value of the size's expression. It broadcasts to `(replicates, clusters)`."""
        self.complete(name for name in self._settings if self.declaration.is_cluster_level(name))
        with under("cluster", "size"):
            cluster.size.reads(self.by_cluster)
        sizes = draw_variable("cluster", "size", cluster.size, self.by_cluster, self.noise)
        if self.noise.is_extreme:
            return np.maximum(sizes, 0)
        if sizes.ndim > 2 or ((sizes < 0) | (sizes % 1 != 0)).any():
            raise InputError(
                "a cluster's size must be a whole number, 0 or more", "cluster", "size"
            )
        return sizes

    def _add_members(self, sizes: FloatArray) -> FloatArray:
        """Choose the rows of the clusters' members, and return their positions."""
        declaration = self.declaration
        if not isinstance(self.noise, PopulationNoise):
            if (sizes == sizes[0]).all():
                self.members = ClusterRows(self.noise.generators, sizes[0])
            else:
                self.members = UnequalClusters(self.noise.generators, sizes)
            return self.members.position
        # Noise that nothing reads would only make the integration less precise.
        if not declaration.reads_position:
            return np.zeros(())
        position: FloatArray = np.floor(
            self.noise.uniform("position") * np.floor(np.fmax(sizes, 1))
        )
        if not declaration.reads_other_members:
            return position
        self.members = WholeClusters(self.noise, sizes, position)
        return self.members.position
