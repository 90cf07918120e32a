"""A law declared variable by variable, and the dependencies among its variables."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import InputError, suggest, under

CLUSTER_SIZE = "cluster_size"


@attrs.frozen
class Cluster:
    """`variables` are drawn once a cluster."""

    size: Expression
    id: str = "cluster"
    variables: tuple[str, ...] = ()


@attrs.frozen(kw_only=True, slots=False)
class Declaration:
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
        self._check_names("hidden", self.hidden, self.ancestors)
        self._check_names("missing", self.missing, self.visible)
        self._check_names("covariates", self.covariates or (), self.visible)
        for role in ("treatment", "outcome"):
            self._check_names(role, filter(None, [getattr(self, role)]), self.visible)
        for name, chance in self.missing.items():
            with under("missing", name):
                chance.reads(self.ancestors)
        if self.treatment and self.outcome in self.ancestors[self.treatment]:
            raise InputError("the treatment cannot depend on the outcome", "treatment")
        if twice := {self.treatment, self.outcome}.intersection(self.chosen_covariates):
            raise InputError(f'"{twice.pop()}" is given two roles', "covariates")

    @staticmethod
    def _check_names(key: str, names: Iterable[str], known: Iterable[str]) -> None:
        for name in names:
            if name not in known:
                raise InputError(f'"{key}" names no variable "{name}"{suggest(name, known)}', key)

    @cached_property
    def visible(self) -> list[str]:
        return [name for name in self.variables if name not in self.hidden]

    @cached_property
    def ancestors(self) -> dict[str, frozenset[str]]:
        """For every name, itself and all that it is computed from."""
        found: dict[str, frozenset[str]] = {}
        for section in ("constants", "per_replicate", "variables"):
            if section == "variables" and self.cluster:
                self._check_names("cluster", self.cluster.variables, self.variables)
                found |= {name: frozenset([name]) for name in (self.cluster.id, CLUSTER_SIZE)}
            for name, expression in getattr(self, section).items():
                with under(section, name):
                    if name in found:
                        raise InputError(f'"{name}" is defined twice')
                    parents = self._parents(name, expression, found)
                found[name] = frozenset([name]).union(*(found[parent] for parent in parents))
        return found

    def _parents(
        self, name: str, expression: Expression, earlier: Iterable[str]
    ) -> tuple[str, ...]:
        for used in expression.names:
            if used not in earlier and used in self.variables:
                raise InputError(f'"{name}" uses "{used}", which must be defined before it')
        parents = expression.reads(list(earlier))
        if self.cluster and name in self.cluster.variables:
            for parent in parents:
                if parent in self.variables and parent not in self.cluster.variables:
                    raise InputError(
                        f'"{name}" is drawn once a cluster, so it cannot use "{parent}"'
                    )
        return parents

    @cached_property
    def affected(self) -> list[str]:
        """The variables that an intervention on the treatment makes anew, the outcome included."""
        if not (self.treatment and self.outcome):
            return []
        causes = {self.treatment, self.outcome}
        return [k for k in self.variables if k != self.treatment and causes & self.ancestors[k]]

    @cached_property
    def chosen_covariates(self) -> tuple[str, ...]:
        """By default, what is drawn before the treatment. A helper must never leak the answer."""
        if self.covariates is not None:
            return self.covariates
        last = self.treatment or self.outcome
        names = self.visible[: self.visible.index(last)] if last else self.visible
        names = [name for name in names if name != self.outcome]
        suspects = [*names, *filter(None, [self.outcome])] if self.treatment and names else []
        for name in suspects:
            if not self.variables[name].tree.is_random:
                raise InputError(
                    f'"{name}" is computed and not drawn, so a helper could leak the answer; '
                    f"list the covariates, as in covariates: [{', '.join(names)}]",
                    *("variables", name),
                )
        return tuple(names)
