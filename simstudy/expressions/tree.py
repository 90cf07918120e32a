"""The nodes of a parsed expression."""

from __future__ import annotations

from collections.abc import Iterator

import attrs


@attrs.frozen(eq=False)
class Node:
    children: tuple[Node, ...] = attrs.field(default=(), kw_only=True)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_random(self) -> bool:
        return any(isinstance(node, Draw) for node in self.walk())


@attrs.frozen(eq=False)
class Constant(Node):
    value: float | str


@attrs.frozen(eq=False)
class Name(Node):
    name: str


@attrs.frozen(eq=False)
class Vector(Node):
    """A list of numbers or expressions."""


@attrs.frozen(eq=False)
class Index(Node):
    """`children[0][children[1]]`, counting from 0."""


@attrs.frozen(eq=False)
class Chain(Node):
    """Operators applied from left to right. Flat, so that a long sum is not a deep tree."""

    operators: tuple[str, ...]


@attrs.frozen(eq=False)
class Call(Node):
    function: str


@attrs.frozen(eq=False)
class Draw(Node):
    """A draw from `distribution`, with `children` as the parameters that `keywords` name."""

    distribution: str
    keywords: tuple[str, ...]
