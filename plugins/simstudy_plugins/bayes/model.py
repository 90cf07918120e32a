"""A Bayesian model as a study declares it, and the scale that each parameter is fitted on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.expressions import (
    DISTRIBUTIONS,
    NUMPY,
    Distribution,
    Draw,
    Expression,
    Name,
    Scope,
    whole_number,
)
from simstudy.interfaces import Array, Function, InputError, Schema, suggest, under

Scale = Literal["identity", "log", "logit"]
ROW = "row"
MAX_PARAMETERS = 2000
_BOUNDS = {"real": (-math.inf, math.inf), "positive": (0, math.inf), "unit": (0, 1)}


@attrs.frozen
class Parameter:
    """It fills `span` of the coordinates, and lies between `low` and `high`."""

    name: str
    span: slice
    is_vector: bool
    low: float
    high: float
    scale: Scale

    @property
    def labels(self) -> list[str]:
        count = self.span.stop - self.span.start
        return [f"{self.name}[{i}]" for i in range(count)] if self.is_vector else [self.name]

    @property
    def floor(self) -> float:
        return self.low if self.low > -math.inf else 0.0

    @property
    def room(self) -> float:
        return (self.high if self.high < math.inf else 1.0) - self.floor

    def natural(self, x: Array, xp: Any = NUMPY) -> Array:
        if self.scale == "identity":
            return x
        return self.floor + (xp.exp(x) if self.scale == "log" else self.room * xp.expit(x))

    def log_jacobian(self, x: Array, xp: Any) -> Array:
        return x if self.scale == "log" else math.log(self.room) - xp.softplus(x) - xp.softplus(-x)

    def coordinate(self, value: Array) -> Array:
        if self.scale == "identity":
            return value
        above = value - self.floor
        return np.log(above) if self.scale == "log" else NUMPY.logit(above / self.room)

    @property
    def start(self) -> float:
        """A point inside the support, a little off centre so that it is no point of symmetry."""
        if self.high < math.inf or self.scale == "logit":
            return float(self.coordinate(np.float64(self.floor + 0.51 * self.room)))
        is_free = self.low == -math.inf and self.scale == "identity"
        return 0.01 if is_free else float(self.coordinate(np.float64(self.floor + 1.01)))


@lru_cache(maxsize=1024)
def distribution_of(expression: Expression) -> tuple[Draw, Distribution]:
    tree = expression.tree
    if not isinstance(tree, Draw) or any(child.is_random for child in tree.children):
        raise InputError(f'"{expression.text}" must be one distribution, such as normal(0, 1)')
    if DISTRIBUTIONS[tree.distribution].log_density is None:
        mend = "; write a vector as normal(0, 1, size=3)" * (tree.distribution == "mvnormal")
        raise InputError(f"{tree.distribution}() has no density here{mend}")
    return tree, DISTRIBUTIONS[tree.distribution]


def arguments_of(expression: Expression, scope: Scope) -> dict[str, Array]:
    tree = distribution_of(expression)[0]
    return {key: expression.evaluate(scope, x) for key, x in zip(tree.keywords, tree.children)}


@attrs.frozen(kw_only=True, slots=False)
class Model:
    """`definitions` name expressions. `log_density` is a PyTorch function that is added in."""

    priors: dict[str, Expression]
    likelihood: dict[str, Expression] = attrs.field(factory=dict)
    definitions: dict[str, Expression] = attrs.field(factory=dict)
    log_density: Function | None = None
    representation: dict[str, Scale] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        for name in self.representation:
            if name not in self.priors:
                raise InputError(
                    f'there is no parameter "{name}"{suggest(name, self.priors)}',
                    "representation",
                    name,
                )
        if not 0 < self.dimension <= MAX_PARAMETERS:
            raise InputError(f"a model has from 1 to {MAX_PARAMETERS} parameters", "priors")

    @cached_property
    def parameters(self) -> list[Parameter]:
        found: list[Parameter] = []
        trial: dict[str, Array] = {}
        for name, prior in self.priors.items():
            with under("priors", name):
                prior.reads(trial)
                given = arguments_of(prior, Scope(trial.__getitem__, rank=3))
                widths = [len(value) for value in given.values() if value.ndim == 4]
                width = (
                    whole_number(given["size"]) if "size" in given else max(widths, default=None)
                )
                low, high = self._bounds(prior, given)
            usual: Scale = "logit" if high < math.inf else "log" if low > -math.inf else "identity"
            scale, start = self.scale_of(name, usual), found[-1].span.stop if found else 0
            if scale == "logit" and usual == "log":
                raise InputError(
                    f'"{name}" has no upper bound, so it has no logit', "representation", name
                )
            found.append(
                Parameter(name, slice(start, start + (width or 1)), bool(width), low, high, scale)
            )
            trial[name] = np.full((*filter(None, [width]), 1, 1, 1), 0.5)
        return found

    def scale_of(self, name: str, usual: Scale) -> Scale:
        return self.representation.get(name, usual)

    @staticmethod
    def _bounds(prior: Expression, given: Mapping[str, Array]) -> tuple[float, float]:
        tree, distribution = distribution_of(prior)
        if not prior.names:
            distribution.check(tree.distribution, given)
        if distribution.support in _BOUNDS:
            return _BOUNDS[distribution.support]
        if distribution.support != "interval":
            raise InputError("a parameter must be continuous")
        if prior.names or any(value.ndim for value in given.values()):
            raise InputError("a uniform prior needs two numbers as its bounds")
        return float(given.get("low", 0)), float(given.get("high", 1))

    @property
    def dimension(self) -> int:
        return self.parameters[-1].span.stop if self.parameters else 0

    def sources(self, expression: Expression) -> set[str]:
        """The parameters and columns that an expression reads, through any definitions."""
        defined = [self.definitions[name] for name in expression.names if name in self.definitions]
        return set(expression.names).union(*map(self.sources, defined)) - set(self.definitions)

    def read_columns(
        self, schema: Schema, expectations: Mapping[str, Expression]
    ) -> tuple[str, ...]:
        """The columns that the model reads. Raises if it does not fit these data."""
        known, names = [*self.priors, ROW], set(self.likelihood)
        for section in ("priors", "definitions"):
            if clash := getattr(self, section).keys() & schema.columns.keys():
                raise InputError(
                    f'"{min(clash)}" is a column of the data; rename it', section, min(clash)
                )
        sections = {
            "definitions": self.definitions,
            "likelihood": self.likelihood,
            "expectations": expectations,
        }
        for section, expressions in sections.items():
            for name, expression in expressions.items():
                with under(section, name):
                    names.update(expression.reads([*known, *schema.columns]))
                    if section == "likelihood":
                        schema.require([name])
                        distribution_of(expression)
                known += [name] * (section == "definitions")
        return tuple(name for name in schema.columns if name in names or self.log_density)

    def element(self, expression: Expression) -> tuple[Parameter, int] | None:
        """The parameter and coordinate, if the expression is just one of them."""
        label = (
            expression.tree.name
            if isinstance(expression.tree, Name)
            else expression.text.replace(" ", "")
        )
        return self.elements.get(label)

    @cached_property
    def elements(self) -> dict[str, tuple[Parameter, int]]:
        return {
            k: (each, each.span.start + i)
            for each in self.parameters
            for i, k in enumerate(each.labels)
        }
