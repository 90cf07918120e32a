"""An expression as plugins receive it: parsed, with the scenario's factors filled in."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import attrs
import numpy as np

from simstudy.data import Array
from simstudy.errors import InputError, suggest
from simstudy.expressions.parser import parse
from simstudy.expressions.scope import CONSTANTS, Scope
from simstudy.expressions.tree import Name, Node


@lru_cache(maxsize=4096)
def free_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(n.name for n in parse(text).walk() if isinstance(n, Name)))


@attrs.frozen
class Expression:
    """`text`, with `bound` giving the values of the factors that it names."""

    text: str
    bound: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    tree: Node = attrs.field(init=False, eq=False, repr=False)

    @tree.default
    def _parse(self) -> Node:
        return parse(self.text)

    @property
    def names(self) -> tuple[str, ...]:
        """The names that the scope must supply, in order of appearance."""
        return tuple(name for name in free_names(self.text) if name not in self.bound)

    def reads(self, known: Collection[str]) -> tuple[str, ...]:
        """The names that it takes from `known`. Any other name is an error."""
        for name in self.names:
            if name not in known and name not in CONSTANTS:
                raise InputError(f'"{name}" is not defined{suggest(name, known)}')
        return tuple(name for name in self.names if name in known)

    def evaluate(self, scope: Scope, part: Node | None = None) -> Array:
        """The value of the expression, or of one `part` of its tree."""
        with np.errstate(all="ignore"):
            return scope.number(part or self.tree, self.bound)

    def constant(self) -> float:
        """The value of an expression that names only factors."""
        self.reads(())
        value = self.evaluate(Scope(self.bound.__getitem__, rank=0))
        if value.ndim or not np.isfinite(value):
            raise InputError(f'"{self.text}" is not one finite number')
        return float(value)
