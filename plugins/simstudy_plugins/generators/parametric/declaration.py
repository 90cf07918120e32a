"""A law in plain numbers, and the dependencies among its variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import attrs

from simstudy.expressions import Expression, Scope
from simstudy.interfaces import FloatArray, InputError, suggest, under
from simstudy_plugins.generators.parametric.options import Cluster

#: The columns of a censored outcome.
TIME = "time"
EVENT = "event"


@attrs.frozen(kw_only=True, slots=False)
class Declaration:
    """`LawOptions` with codes in the place of text, and with a censored outcome spelt out.

    Attributes:
        outcome: The variable whose potential outcomes are compared: a time before censoring.
        is_censored: Whether `variables` ends with `TIME` and `EVENT`, which are seen in its place.
        text_labels: For each variable whose values are text, the texts of its codes 0, 1, 2...
    """

    variables: dict[str, Expression]
    treatment: str | None
    control: str | None
    outcome: str | None
    is_censored: bool
    covariates: tuple[str, ...] | None
    constants: dict[str, Expression]
    per_replicate: dict[str, Expression]
    hidden: tuple[str, ...]
    missing: dict[str, Expression]
    cluster: Cluster | None
    keep: Expression | None
    interventions: dict[str, dict[str, Expression]]
    text_labels: dict[str, tuple[str, ...]]

    def __attrs_post_init__(self) -> None:
        if not self.visible:
            raise InputError("a law needs at least one visible variable", "variables")
        check_names("hidden", self.hidden, self.ancestors)
        check_names("missing", self.missing, self.visible)
        check_names("covariates", self.covariates or (), self.visible)
        for role, name in self.visible_roles.items():
            check_names(role, [name], self.visible)
        if self.control is not None and not self.treatment:
            raise InputError('"control" needs a "treatment"', "control")
        for name, chance in self.missing.items():
            with under("missing", name):
                chance.reads(self.ancestors)
        if self.keep:
            with under("keep"):
                self.keep.reads(self.ancestors)
        if self.treatment and self.outcome in self.ancestors[self.treatment]:
            raise InputError("the treatment cannot depend on the outcome", "treatment")
        for name in self.chosen_covariates:
            if name in self.visible_roles.values():
                raise InputError(f'"{name}" is given two roles', "covariates")

    def constant_values(self) -> dict[str, FloatArray]:
        """The value of each constant."""
        values: dict[str, FloatArray] = {}
        for name, expression in self.constants.items():
            with under("constants", name):
                values[name] = expression.evaluate(Scope(values.__getitem__, has_matrices=True))
        return values

    def with_constants(self, values: Mapping[str, float]) -> Declaration:
        """The same law, with these values for some of its constants."""
        given = {name: Expression("value", {"value": value}) for name, value in values.items()}
        return attrs.evolve(self, constants=self.constants | given)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The variables of the treatment and the outcome, as far as they are named."""
        named = {"treatment": self.treatment, "outcome": self.outcome}
        return {role: name for role, name in named.items() if name}

    @cached_property
    def visible_roles(self) -> dict[str, str]:
        """The columns that play those roles for an estimator."""
        if self.is_censored:
            return self.roles | {"outcome": TIME, "event": EVENT}
        return self.roles

    @cached_property
    def size_name(self) -> str:
        """The name by which an expression reads the size of a unit's cluster."""
        return self._unless_taken("cluster_size")

    @cached_property
    def position_name(self) -> str:
        """The name by which an expression reads a unit's place in its cluster, from 0."""
        return self._unless_taken("position")

    def _unless_taken(self, name: str) -> str:
        """A built-in name, or one that nothing reads if the law has its own use for that."""
        is_taken = name in self.variables | self.constants | self.per_replicate
        if is_taken or (self.cluster and name == self.cluster.id):
            return f"the built-in {name}"
        return name

    @cached_property
    def visible(self) -> list[str]:
        """The variables that estimators see, in order."""
        return [name for name in self.variables if name not in self.hidden]

    def is_cluster_level(self, name: str) -> bool:
        """Whether a variable is drawn once a cluster."""
        return self.cluster is not None and name in self.cluster.variables

    @cached_property
    def has_unequal_clusters(self) -> bool:
        """Whether the clusters' sizes are drawn, or use anything but constants."""
        if self.cluster is None:
            return False
        size = self.cluster.size
        return size.tree.is_random or any(name not in self.constants for name in size.names)

    @cached_property
    def causes_of_size(self) -> frozenset[str]:
        """All that the clusters' sizes are computed from."""
        names = self.cluster.size.names if self.cluster else ()
        return frozenset().union(*(self.ancestors.get(name, ()) for name in names))

    @property
    def sizes_follow_treatment(self) -> bool:
        """Whether the treatment changes how many members a cluster has."""
        return self.treatment in self.causes_of_size

    def causes_besides(self, name: str, others: Collection[str]) -> set[str]:
        """The names that reach a variable by a path with none of the `others` on it."""
        causes: set[str] = set()
        pending = [name]
        while pending:
            for parent in self.variables[pending.pop()].names:
                if parent in self.ancestors and parent not in causes and parent not in others:
                    causes.add(parent)
                    if parent in self.variables:
                        pending.append(parent)
        return causes

    @cached_property
    def ancestors(self) -> dict[str, frozenset[str]]:
        """For every name that an expression may use: itself, and all that it is computed from."""
        ancestors: dict[str, frozenset[str]] = {}

        def add_section(section: str, expressions: dict[str, Expression]) -> None:
            for name, expression in expressions.items():
                with under(section, name):
                    if name in ancestors:
                        raise InputError(f'"{name}" is defined twice')
                    parents = self._parents(name, expression, earlier=list(ancestors))
                ancestors[name] = frozenset([name]).union(*(ancestors[p] for p in parents))

        add_section("constants", self.constants)
        add_section("per_replicate", self.per_replicate)
        if self.cluster:
            check_names("cluster", self.cluster.variables, self.variables)
            for name in (self.cluster.id, self.size_name):
                ancestors[name] = frozenset([name])
            ancestors[self.position_name] = frozenset([self.position_name, self.size_name])
        add_section("variables", self.variables)
        return ancestors

    def _parents(self, name: str, expression: Expression, earlier: list[str]) -> tuple[str, ...]:
        """The names that a variable's expression reads, which must all be `earlier`."""
        for used in expression.names:
            if used not in earlier and used in self.variables:
                raise InputError(f'"{name}" uses "{used}", which must be defined before it')
        parents = expression.reads(earlier)
        self.check_level(name, parents)
        return parents

    def check_level(self, name: str, parents: Iterable[str]) -> None:
        """Refuse a cluster's variable that is computed from one of its members'."""
        if not self.is_cluster_level(name):
            return
        for parent in parents:
            is_of_members = parent in self.variables and not self.is_cluster_level(parent)
            if is_of_members or parent == self.position_name:
                raise InputError(f'"{name}" is drawn once a cluster, so it cannot use "{parent}"')

    def variables_behind(self, names: Iterable[str]) -> list[str]:
        """The variables among these names and all that they are computed from, in order."""
        ancestors = frozenset().union(*(self.ancestors.get(name, ()) for name in names))
        return [name for name in self.variables if name in ancestors]

    @cached_property
    def world_variables(self) -> dict[str, tuple[str, str]]:
        """For each name such as `never.M`, its world and its variable."""
        return {
            f"{world}.{name}": (world, name)
            for world in self.interventions
            for name in self.variables
            if f"{world}.{name}" not in self.ancestors
        }

    @cached_property
    def causes_across_worlds(self) -> list[str]:
        """The variables that some rule reads in another world, with those behind them."""
        names = {name for expression in self.expressions for name in expression.names}
        references = names.intersection(self.world_variables)
        return self.variables_behind(self.world_variables[name][1] for name in references)

    def causes_of(self, names: Iterable[str]) -> set[str]:
        """All that these variables, in any world, or who is in the data, descend from."""
        if self.cluster:
            names = [*names, *self.cluster.size.names]
        if self.keep:
            names = [*names, *self.keep.names]
        return set().union(*map(self._ancestors_in_any_world, names))

    def _ancestors_in_any_world(self, name: str) -> frozenset[str]:
        """As `ancestors`, for `never.M` too. Those of a variable that is set stay among them."""
        if name not in self.world_variables:
            return self.ancestors.get(name, frozenset())
        world, variable = self.world_variables[name]
        rules = self.interventions[world].values()
        read_by_rules = [self._ancestors_in_any_world(x) for rule in rules for x in rule.names]
        return self.ancestors[variable].union(*read_by_rules)

    @cached_property
    def expressions(self) -> list[Expression]:
        """Those of the variables, of the interventions and of `keep`."""
        rules = [rule for world in self.interventions.values() for rule in world.values()]
        expressions = [*self.variables.values(), *rules]
        return [*expressions, self.keep] if self.keep else expressions

    @cached_property
    def causes_of_keeping(self) -> list[str]:
        """The variables that have a part in whether a row is kept, in order."""
        return self.variables_behind(self.keep.names) if self.keep else []

    @property
    def is_selected(self) -> bool:
        """Whether the treatment or the outcome is among those."""
        return any(name in self.causes_of_keeping for name in self.roles.values())

    @cached_property
    def reads_other_members(self) -> bool:
        """Whether anything is computed from the other members of a unit's cluster."""
        return any(expression.tree.reads_other_members for expression in self.expressions)

    @cached_property
    def reads_position(self) -> bool:
        """Whether a unit's place in its cluster has any part in the law."""
        return self.is_read(self.position_name) or self.reads_other_members

    def is_read(self, name: str) -> bool:
        """Whether any of its `expressions` reads a name."""
        return any(name in expression.names for expression in self.expressions)

    @cached_property
    def has_interference(self) -> bool:
        """Whether a unit's outcome may depend on the treatment of others in its cluster."""
        if not (self.treatment and self.outcome) or self.is_cluster_level(self.treatment):
            return False
        return any(
            self.variables[name].tree.reads_other_members and self.treatment in self.ancestors[name]
            for name in self.variables_behind([self.outcome])
            if name != self.treatment
        )

    @cached_property
    def affected(self) -> list[str]:
        """What an intervention on the treatment makes anew, in order. The outcome always is."""
        if not (self.treatment and self.outcome):
            return []
        causes = {self.treatment, self.outcome}
        descendants = [name for name in self.variables if causes & self.ancestors[name]]
        return [name for name in descendants if name != self.treatment]

    @cached_property
    def chosen_covariates(self) -> tuple[str, ...]:
        """The covariates as listed, or else what is visible before the treatment and outcome."""
        if self.covariates is not None:
            return self.covariates
        first_role = self.treatment or self.outcome
        order = list(self.variables)
        before = order[: order.index(first_role)] if first_role else order
        covariates = tuple(name for name in before if name in self.visible and name != self.outcome)
        if self.treatment and covariates:
            self._check_no_leak(covariates)
        return covariates

    def _check_no_leak(self, covariates: tuple[str, ...]) -> None:
        """Refuse default covariates that may hold a step of the working, such as the propensity.

        If the outcome is computed and not drawn, one of them may be its noise.
        """
        names = list(covariates)
        if self.outcome:
            names.append(self.outcome)
        for name in names:
            if not self.variables[name].tree.is_random:
                raise InputError(
                    f'"{name}" is computed and not drawn, so a helper could leak the answer; '
                    f"list the covariates, as in covariates: [{', '.join(covariates)}]",
                    "variables",
                    name,
                )


def check_names(option: str, names: Iterable[str], known: Collection[str]) -> None:
    """Raise `InputError` at an option unless all of its `names` are `known`."""
    for name in names:
        if name not in known:
            raise InputError(f'"{option}" names no variable "{name}"{suggest(name, known)}', option)
