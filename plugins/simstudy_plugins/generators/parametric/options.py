"""A law declared variable by variable, and the dependencies among its variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import InputError, suggest, under

#: The name by which an expression reads the size of a unit's cluster.
CLUSTER_SIZE = "cluster_size"


@attrs.frozen
class Cluster:
    """How units are grouped. With clusters, n counts the clusters.

    Attributes:
        size: A cluster's number of members. It may be drawn, and may use the cluster's variables.
        id: The name of the column that numbers the clusters.
        variables: The variables that are drawn once a cluster, and shared by its members.
    """

    size: Expression
    id: str = "cluster"
    variables: tuple[str, ...] = ()


@attrs.frozen(kw_only=True, slots=False)
class Declaration:
    """A law, as the study file declares it.

    Attributes:
        variables: An expression for each variable, which may use those before it.
        treatment: The variable that is intervened on.
        outcome: The variable on which the treatment's effect is measured.
        covariates: The variables that estimators adjust for. By default they are the visible
            ones before the treatment.
        constants: Fixed numbers or vectors. Each is also a truth, by its name.
        per_replicate: Values that are drawn once a replicate. Each is also a truth, by its name.
        hidden: The variables that only `oracle` and scores may see.
        missing: For a variable, each value's chance of being deleted once the truth is known.
        cluster: Groups the units: a cluster's `size`, its `id`, and the `variables` that are
            drawn once for it.
    """

    variables: dict[str, Expression]
    treatment: str | None = None
    outcome: str | None = None
    covariates: tuple[str, ...] | None = None
    constants: dict[str, Expression] = attrs.field(factory=dict)
    per_replicate: dict[str, Expression] = attrs.field(factory=dict)
    hidden: tuple[str, ...] = ()
    missing: dict[str, Expression] = attrs.field(factory=dict)
    cluster: Cluster | None = None

    def __attrs_post_init__(self) -> None:
        if not self.visible:
            raise InputError("a law needs at least one visible variable", "variables")
        _check_names("hidden", self.hidden, self.ancestors)
        _check_names("missing", self.missing, self.visible)
        _check_names("covariates", self.covariates or (), self.visible)
        for role, name in self.roles.items():
            _check_names(role, [name], self.visible)
        for name, chance in self.missing.items():
            with under("missing", name):
                chance.reads(self.ancestors)
        if self.treatment and self.outcome in self.ancestors[self.treatment]:
            raise InputError("the treatment cannot depend on the outcome", "treatment")
        for name in self.chosen_covariates:
            if name in self.roles.values():
                raise InputError(f'"{name}" is given two roles', "covariates")

    @cached_property
    def roles(self) -> dict[str, str]:
        """The variables of the treatment and the outcome, as far as they are named."""
        named = {"treatment": self.treatment, "outcome": self.outcome}
        return {role: name for role, name in named.items() if name}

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
            _check_names("cluster", self.cluster.variables, self.variables)
            for name in (self.cluster.id, CLUSTER_SIZE):
                ancestors[name] = frozenset([name])
        add_section("variables", self.variables)
        return ancestors

    def _parents(self, name: str, expression: Expression, earlier: list[str]) -> tuple[str, ...]:
        """The names that a variable's expression reads, which must all be `earlier`."""
        for used in expression.names:
            if used not in earlier and used in self.variables:
                raise InputError(f'"{name}" uses "{used}", which must be defined before it')
        parents = expression.reads(earlier)
        if self.is_cluster_level(name):
            for parent in parents:
                if parent in self.variables and not self.is_cluster_level(parent):
                    raise InputError(
                        f'"{name}" is drawn once a cluster, so it cannot use "{parent}"'
                    )
        return parents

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
        before = self.visible[: self.visible.index(first_role)] if first_role else self.visible
        covariates = tuple(name for name in before if name != self.outcome)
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


def _check_names(option: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f'"{option}" names no variable "{name}"{suggest(name, known)}', option)
