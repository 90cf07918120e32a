"""Whether a declared estimand stays the same with conditional means in the place of outcomes."""

from __future__ import annotations

from collections.abc import Collection

from simstudy.expressions import Call, Chain, Constant, Expression, Name, Node


def is_mean_of(expression: Expression, name: str) -> bool:
    """Whether the expression is just `mean(name)`."""
    match expression.tree:
        case Call(function="mean", children=(Name(name=averaged),)):
            return averaged == name and name not in expression.bound
    return False


def only_averages(expression: Expression, names: Collection[str | None]) -> bool:
    """Whether `names` occur only in means of their sums and multiples, as in `mean(y1 - y0)`."""

    def is_linear(node: Node) -> bool:
        if isinstance(node, Name):
            return node.name in names
        if not isinstance(node, Chain):
            return isinstance(node, Constant)
        for position, operator in enumerate(node.operators, start=1):
            is_multiple = isinstance(node.children[position], Constant) and operator in ("*", "/")
            if operator not in ("+", "-") and not is_multiple:
                return False
        return all(map(is_linear, node.children))

    def is_only_averaged(node: Node) -> bool:
        if isinstance(node, Call) and node.function == "mean" and is_linear(node.children[0]):
            return True
        if isinstance(node, Name):
            return node.name not in names
        return all(map(is_only_averaged, node.children))

    return is_only_averaged(expression.tree)


def averaged_among(expression: Expression, names: set[str]) -> set[str]:
    """All of the names if they are `only_averages` together, or else each that is so alone."""
    if only_averages(expression, names):
        return names
    return {name for name in names if only_averages(expression, [name])}
