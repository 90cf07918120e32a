"""The nodes of a parsed expression."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import attrs

from simstudy.expressions.vocabulary import WITHIN_CLUSTER


@attrs.frozen(eq=False)
class Node:
    """One part of a parsed expression. Nodes compare by identity, so two draws are never one.

    Attributes:
        children: Its operands or arguments, from left to right.
    """

    children: tuple[Node, ...] = attrs.field(default=(), kw_only=True)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each `Name` in it once, in order of appearance."""
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    @cached_property
    def holds_text(self) -> bool:
        """Whether it is or holds a text in quotes."""
        return any(isinstance(x, Constant) and isinstance(x.value, str) for x in self.walk())

    @cached_property
    def is_random(self) -> bool:
        """Whether it is or holds a `Draw`."""
        return any(isinstance(node, Draw) for node in self.walk())

    @cached_property
    def reads_other_members(self) -> bool:
        """Whether it is or holds a function of a cluster's other members, such as `lag`."""
        calls = (node for node in self.walk() if isinstance(node, Call))
        return any(call.function in WITHIN_CLUSTER for call in calls)


@attrs.frozen(eq=False)
class Constant(Node):
    """A number such as `0.5`, or a text such as `"north"`, which is its `value`."""

    value: float | str


@attrs.frozen(eq=False)
class Name(Node):
    """The `name` of a column, parameter, factor or constant, without any backticks.

    `never.M`, a variable under an intervention, is one name.
    """

    name: str


@attrs.frozen(eq=False)
class Vector(Node):
    """A list such as `[1, 2, W]`, whose items are its `children`."""


@attrs.frozen(eq=False)
class Index(Node):
    """An item of a vector, such as `b[0]`. Its `children` are the vector and the position."""


@attrs.frozen(eq=False)
class Chain(Node):
    """Operators applied to the `children` from left to right, with no precedence.

    `a * b + c` has three children and the `operators` `("*", "+")`. In `a + b * c`, the second
    child is itself a chain. It is flat so that a long sum is not a deep tree.
    """

    operators: tuple[str, ...]


@attrs.frozen(eq=False)
class Call(Node):
    """A `function` of the `children`, such as `exp(x)`.

    `-x` is a call of `negative`, `not x` of `not`, and `a if c else b` of `where`.
    """

    function: str


@attrs.frozen(eq=False)
class Draw(Node):
    """A random draw, such as `normal(0, sd=2)`.

    Attributes:
        distribution: Its name in `DISTRIBUTIONS`.
        keywords: The parameter that each of the `children` sets, here `("mean", "sd")`.
    """

    distribution: str
    keywords: tuple[str, ...]
