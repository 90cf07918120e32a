"""Proving that an effect is the same for everyone, so that its truth is exact.

Each variable is written as a polynomial in symbols, which stand for noise and for whatever is not
a sum or a product. In `normal(A + W, 1)` the arms' means are 1 + W and W, and W cancels. The
coefficients are fractions, so that nothing is lost to rounding.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction

import attrs
import numpy as np

from simstudy.expressions import Call, Chain, Draw, Expression, Name, Node
from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.parametric.arms import Arms
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.draws import conditional_mean, has_mean
from simstudy_plugins.generators.parametric.folding import apply, constant_value

#: A product with more terms than this is left as a symbol.
_MOST_TERMS = 256
#: For a distribution that one parameter only shifts, that parameter.
_LOCATIONS = {"normal": "mean", "mvnormal": "mean", "student_t": "location", "cauchy": "location"}
#: For a distribution whose mean is a product of its parameters, those parameters.
_MEAN_FACTORS = {
    **{name: (location,) for name, location in _LOCATIONS.items()},
    "bernoulli": ("p",),
    "binomial": ("trials", "p"),
    "poisson": ("mean",),
    "negative_binomial": ("mean",),
}

#: The numbers of the symbols that are multiplied, in order. A constant has none.
Monomial = tuple[int, ...]


@attrs.frozen
class Polynomial:
    """A sum of `terms`, each a monomial with a coefficient that is not 0."""

    terms: frozenset[tuple[Monomial, Fraction]]

    @classmethod
    def of(cls, terms: Sequence[tuple[Monomial, Fraction]]) -> Polynomial:
        """The sum of these terms."""
        totals: dict[Monomial, Fraction] = {}
        for monomial, coefficient in terms:
            if monomial in totals:
                totals[monomial] += coefficient
            else:
                totals[monomial] = coefficient
        return cls(frozenset(term for term in totals.items() if term[1]))

    @classmethod
    def number(cls, value: float | Fraction) -> Polynomial:
        """A constant."""
        if value == 0:
            return cls(frozenset())
        return cls(frozenset({((), Fraction(value))}))

    @property
    def constant(self) -> float | None:
        """Its value, if it holds no symbol."""
        if any(monomial for monomial, _ in self.terms):
            return None
        return float(sum(coefficient for _, coefficient in self.terms))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *other.terms])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *((x, -a) for x, a in other.terms)])

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(
            [(tuple(sorted(x + y)), a * b) for x, a in self.terms for y, b in other.terms]
        )


class Algebra:
    """The outcome's mean under a declared law, as a polynomial.

    Attributes:
        declaration: The law.
        fixed: Its constants, and one replicate's `per_replicate` values.
        has_finite_mean: Whether the outcome's draws may be replaced by their means.
    """

    def __init__(
        self, declaration: Declaration, fixed: Mapping[str, FloatArray], has_finite_mean: bool
    ) -> None:
        self.declaration = declaration
        self.fixed = fixed
        self.has_finite_mean = has_finite_mean
        self._symbols: dict[Hashable, int] = {}

    def observed_mean(self) -> Polynomial:
        """E[Y | all before it], with no intervention."""
        return self._outcome_mean({}, self.fixed)

    def mean_under(self, arms: Arms | None, arm: int) -> Polynomial:
        """E[Y(arm) | all before it]. With no `arms`, arm 1 is one unit more of a dose."""
        declaration = self.declaration
        treatment = declaration.roles["treatment"]
        known = dict(self.fixed)
        world: dict[str, Polynomial] = {}
        if arms is None:
            world[treatment] = self.symbol(treatment) + Polynomial.number(arm)
        else:
            known[treatment] = arms.value(arm)

        outcome = declaration.roles["outcome"]
        for name in declaration.affected:
            if name in declaration.ancestors[outcome] and name != outcome:
                expression = declaration.variables[name]
                world[name] = _Expansion(self, name, expression, world, known).of(expression.tree)
        return self._outcome_mean(world, known)

    def _outcome_mean(
        self, world: Mapping[str, Polynomial], known: Mapping[str, FloatArray]
    ) -> Polynomial:
        outcome = self.declaration.roles["outcome"]
        expression = self.declaration.variables[outcome]
        takes_means = self.has_finite_mean and has_mean(expression.tree)
        return _Expansion(self, outcome, expression, world, known, takes_means).of(expression.tree)

    def symbol(self, *meaning: Hashable) -> Polynomial:
        """A symbol, which is the same for the same `meaning`."""
        number = self._symbols.setdefault(meaning, len(self._symbols))
        return Polynomial.of([((number,), Fraction(1))])


@attrs.frozen
class _Expansion:
    """One variable's expression as a polynomial, in a world where some numbers are `known`."""

    algebra: Algebra
    name: str
    expression: Expression
    world: Mapping[str, Polynomial]
    known: Mapping[str, FloatArray]
    takes_means: bool = False

    def of(self, node: Node) -> Polynomial:
        is_arithmetic = isinstance(node, Chain) and {"+", "-", "*"}.issuperset(node.operators)
        value = None if is_arithmetic else constant_value(self.expression, node, self.known)
        if value is not None:
            return self._value(value)
        if isinstance(node, Name):
            return self.world.get(node.name) or self.algebra.symbol(node.name)

        arguments = [self.of(child) for child in node.children]
        if isinstance(node, Chain):
            result = arguments[0]
            for operator, argument in zip(node.operators, arguments[1:]):
                result = self._operate(operator, result, argument)
            return result
        if isinstance(node, Draw):
            return self._draw(node, dict(zip(node.keywords, arguments)))
        if isinstance(node, Call):
            match node.function, arguments:
                case "negative", [x]:
                    return Polynomial.number(-1) * x
                case "where", [condition, if_true, if_false] if condition.constant is not None:
                    return if_true if condition.constant else if_false
        return self.algebra.symbol(self.name, node, *arguments)

    def _value(self, value: FloatArray) -> Polynomial:
        is_vector = value.ndim > 2
        if is_vector or not math.isfinite(value.item()):
            return self.algebra.symbol(value.shape, value.tobytes())
        return Polynomial.number(value.item())

    def _operate(self, operator: str, x: Polynomial, y: Polynomial) -> Polynomial:
        if operator == "+":
            return x + y
        if operator == "-":
            return x - y
        if operator == "*" and len(x.terms) * len(y.terms) <= _MOST_TERMS:
            return x * y
        if x.constant is not None and y.constant is not None:
            return self._value(apply(operator, [np.array(x.constant), np.array(y.constant)]))
        if operator == "/" and y.constant:
            return x * Polynomial.number(1 / Fraction(y.constant))
        return self.algebra.symbol(operator, x, y)

    def _draw(self, node: Draw, parameters: dict[str, Polynomial]) -> Polynomial:
        if self.takes_means:
            values = [constant_value(self.expression, child, self.known) for child in node.children]
            if all(value is not None for value in values):
                return self._value(np.asarray(conditional_mean(self.expression, self.known, node)))
            if node.distribution in _MEAN_FACTORS and "size" not in parameters:
                mean = Polynomial.number(1)
                for factor in _MEAN_FACTORS[node.distribution]:
                    mean = mean * parameters.get(factor, Polynomial.number(0))
                return mean
        location = parameters.pop(_LOCATIONS.get(node.distribution, ""), Polynomial.number(0))
        return location + self.algebra.symbol(self.name, node, *parameters.values())
