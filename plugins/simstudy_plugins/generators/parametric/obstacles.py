"""Why something cannot be done with a declared law. Each function gives the cause, or None."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.expressions import Chain, Name, Node
from simstudy_plugins.generators.parametric.declaration import Declaration

_OR_DECLARE = 'declare the truth under "estimands:"'


def to_causal_truths(declaration: Declaration, is_bounded_dose: bool) -> str | None:
    """Why the treatment has no effect that can be computed."""
    if not (declaration.treatment and declaration.outcome):
        return None
    if is_bounded_dose:
        return (
            f'the treatment "{declaration.treatment}" has three or more values, so no one '
            f'effect is defined; make them arms with "control:", or {_OR_DECLARE}'
        )
    if not declaration.sizes_follow_treatment:
        return None
    causes = declaration.ancestors[declaration.outcome]
    if declaration.size_name in causes:
        return (
            "the treatment changes the cluster's size, which the outcome uses through "
            f'"cluster_size" or "position"; write its formula in its place, or {_OR_DECLARE}'
        )
    if declaration.keep or declaration.reads_other_members:
        return f"the treatment changes the clusters' sizes, and so their members; {_OR_DECLARE}"
    return None


def to_integrating_outcome(declaration: Declaration) -> str | None:
    """An outcome that uses a cluster's number, other than through the treatment, has no one law."""
    cluster, outcome = declaration.cluster, declaration.outcome
    if cluster is None or outcome is None:
        return None
    if cluster.id in declaration.causes_besides(outcome, declaration.roles.values()):
        return _depends_on_n(cluster.id)
    return None


def to_integrating(declaration: Declaration, names: Sequence[str]) -> str | None:
    """The law of these variables depends on n if it follows a cluster's number.

    That of a remainder, as in `cluster % 2`, is taken to be the same for every n.
    """
    cluster = declaration.cluster
    if cluster is None:
        return None
    causes = declaration.causes_of(names)
    expressions = [cluster.size]
    for section in (declaration.variables, *declaration.interventions.values()):
        expressions += [expression for name, expression in section.items() if name in causes]
    if declaration.keep:
        expressions.append(declaration.keep)
    if any(_reads_whole(expression.tree, cluster.id) for expression in expressions):
        return _depends_on_n(cluster.id)
    return None


def _depends_on_n(cluster_id: str) -> str:
    return (
        f'this truth follows "{cluster_id}", and so depends on n; draw a variable for each '
        f"cluster in its place, as randomize() does, or {_OR_DECLARE}"
    )


def _reads_whole(node: Node, name: str) -> bool:
    """Whether it reads a name, other than for its remainder."""
    if isinstance(node, Name):
        return node.name == name
    is_remainder = isinstance(node, Chain) and node.operators[:1] == ("%",)
    is_plain = is_remainder and isinstance(node.children[0], Name)
    return any(_reads_whole(child, name) for child in node.children[1 if is_plain else 0 :])


def to_adjusting(declaration: Declaration) -> str | None:
    """What the law has that `adjust` cannot work with."""
    if declaration.keep:
        return '"keep"'
    if declaration.interventions:
        return '"interventions"'
    if declaration.reads_other_members:
        return "cluster_mean(), cumsum() or lag()"
    return None
