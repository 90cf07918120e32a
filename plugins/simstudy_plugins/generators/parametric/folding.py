"""The parts of an expression that can be computed before anything is drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.expressions import Call, Chain, Constant, Expression, Name, Node, Scope
from simstudy.interfaces import FloatArray

_OPERATORS = frozenset(
    {"+", "-", "*", "/", "**", "%", "//", "<", "<=", ">", ">=", "==", "!=", "and", "or"}
)


def constant_value(
    expression: Expression, node: Node, constants: Mapping[str, FloatArray]
) -> FloatArray | None:
    """The number or vector that a node comes to, or None if it needs more than constants."""
    if node.is_random or node.reads_other_members:
        return None
    if isinstance(node, Constant):
        return None if isinstance(node.value, str) else np.asarray(node.value, dtype=float)
    if not all(name in expression.bound or name in constants for name in node.names):
        return None
    if isinstance(node, Name):
        level = expression.bound.get(node.name, constants.get(node.name))
        if isinstance(level, str):
            return None
        if isinstance(level, int | float | np.ndarray):
            return np.asarray(level, dtype=float)
    value: FloatArray = expression.evaluate(Scope(constants.__getitem__, has_matrices=True), node)
    return np.asarray(value)


def apply(operation: str, arguments: Sequence[FloatArray]) -> FloatArray:
    """The value of one of the language's operators or elementwise functions."""
    by_name = {str(position): argument for position, argument in enumerate(arguments)}
    names = tuple(Name(name) for name in by_name)
    node: Node
    if operation in _OPERATORS:
        node = Chain((operation,), children=names)
    else:
        node = Call(operation, children=names)
    with np.errstate(all="ignore"):
        value: FloatArray = Scope(by_name.__getitem__).number(node, {})
    return value


def names_that_matter(
    expression: Expression, node: Node, constants: Mapping[str, FloatArray]
) -> set[str]:
    """The names that a node reads, but for those that it multiplies by 0.

    Where the `constants` have A = 0, only W matters to `b * A + W`.
    """
    if isinstance(node, Name):
        return {node.name}.difference(expression.bound)
    names: set[str] = set()
    if not isinstance(node, Chain):
        return names.union(*(names_that_matter(expression, x, constants) for x in node.children))

    def is_zero(child: Node) -> bool:
        value = constant_value(expression, child, constants)
        return value is not None and not value.any()

    is_zero_so_far = is_zero(node.children[0])
    names = names_that_matter(expression, node.children[0], constants)
    for operator, child in zip(node.operators, node.children[1:]):
        is_zero_so_far = operator == "*" and (is_zero_so_far or is_zero(child))
        if is_zero_so_far:
            names.clear()
        else:
            names |= names_that_matter(expression, child, constants)
    return names
