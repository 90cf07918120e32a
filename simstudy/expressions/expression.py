"""An expression as plugins receive it: parsed, with the scenario's factors filled in."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Mapping
from functools import lru_cache

import attrs
import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.expressions.backend import ArrayOrTensor
from simstudy.expressions.parser import parse, summands
from simstudy.expressions.scope import Scope
from simstudy.expressions.tree import Node
from simstudy.expressions.vocabulary import CONSTANTS


@lru_cache(maxsize=4096)
def free_names(text: str) -> tuple[str, ...]:
    """Each name in an expression once, in order of appearance, other than those of functions."""
    return parse(text).names


@attrs.frozen
class Expression:
    """A formula from the study file, such as `1 + b * W`. Text that is not one raises `InputError`.

    Give an option this type to receive one, and compute it by `evaluate(batch_scope(batch))`.

    Attributes:
        text: The formula as it was written.
        bound: The values of the factors that it names. They win over a scope's.
        tree: The parsed formula.
    """

    text: str
    bound: Mapping[str, object] = attrs.field(factory=dict, hash=False)
    tree: Node = attrs.field(init=False, eq=False, repr=False)

    @tree.default
    def _parse(self) -> Node:
        return parse(self.text)

    @classmethod
    def of_column(cls, name: str) -> Expression:
        """The expression that is just this name, in backticks if it needs them."""
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return cls(name if is_plain else f"`{name}`")

    def with_tree(self, tree: Node) -> Expression:
        """The same text and factors, computed by another tree that reads no further names."""
        expression = attrs.evolve(self)
        object.__setattr__(expression, "tree", tree)
        return expression

    @property
    def names(self) -> tuple[str, ...]:
        """The names that the scope must supply, in order of appearance."""
        return tuple(name for name in free_names(self.text) if name not in self.bound)

    @property
    def summands(self) -> list[Expression]:
        """The parts that are added or subtracted outside any brackets: `(a + b) - c` has two."""
        return [Expression(text, self.bound) for text in summands(self.text)]

    def reads(self, known: Collection[str]) -> tuple[str, ...]:
        """The names that it takes from `known`. Any other, but `pi` or `inf`, is an error."""
        for name in self.names:
            if name not in known and name not in CONSTANTS:
                raise InputError(f'"{name}" is not defined{suggest(name, known)}')
        return tuple(name for name in self.names if name in known)

    def evaluate(self, scope: Scope, part: Node | None = None) -> ArrayOrTensor:
        """The value of the expression, or of one `part` of its tree.

        It is an array of the scope's backend that broadcasts to the shape of the columns, such as
        (replicates, n): one that names no column has the shape (). A vector has one more axis, in
        front. True is 1, false is 0, and what is undefined is NaN, with no warning.
        """
        with np.errstate(all="ignore"):
            return scope.number(part or self.tree, self.bound)

    def constant(self) -> float:
        """The value of an expression that names only factors, which must be one finite number."""
        self.reads(known=())
        value = self.evaluate(Scope(self.bound.__getitem__, rank=0))
        if value.ndim > 0 or not np.isfinite(value):
            raise InputError(f'"{self.text}" is not one finite number')
        return float(value)
