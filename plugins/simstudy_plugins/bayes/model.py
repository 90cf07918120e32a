"""A Bayesian model as a study declares it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache

import attrs
import numpy as np

from simstudy.expressions import (
    DISTRIBUTIONS,
    ArrayOrTensor,
    Distribution,
    Draw,
    Expression,
    Name,
    Scope,
    whole_number,
)
from simstudy.interfaces import (
    FloatArray,
    Function,
    InputError,
    OptionGroup,
    Schema,
    suggest,
    under,
)
from simstudy_plugins.bayes.parameters import (
    Parameter,
    Representation,
    default_representation,
)

#: The name under which expressions see each row's number.
ROW = "row"
#: Expressions see arrays of `(replicates, draws, n)`. A vector has one more axis in front.
RANK = 3
MAX_PARAMETERS = 2000
_BOUNDS = {"real": (-math.inf, math.inf), "positive": (0, math.inf), "unit": (0, 1)}


@attrs.frozen(kw_only=True)
class Model(OptionGroup):
    """Priors and a likelihood.

    Attributes:
        priors: A continuous distribution for each parameter, which may use earlier parameters.
            `size=3` makes a vector.
        likelihood: A distribution for each modelled column. Expressions see the parameters, the
            columns, and `row`, which counts from 0.
        definitions: Named expressions, for the likelihood and the expectations to use.
        log_density: A PyTorch function `f(parameters, data)` in a plugin file, which is added to
            the log posterior. It gets dictionaries of tensors for one point and one data set.
        representation: The scale on which a parameter is fitted, with its Jacobian. The default
            maps the prior's support to the real line.
    """

    priors: dict[str, Expression]
    likelihood: dict[str, Expression] = attrs.field(factory=dict)
    definitions: dict[str, Expression] = attrs.field(factory=dict)
    log_density: Function | None = None
    representation: dict[str, Representation] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        for name in self.representation:
            if name not in self.priors:
                cause = f'there is no parameter "{name}"{suggest(name, self.priors)}'
                raise InputError(cause, "representation", name)
        if not 0 < self.dimension <= MAX_PARAMETERS:
            raise InputError(f"a model has from 1 to {MAX_PARAMETERS} parameters", "priors")

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The parameters in the order of `priors`, which is that of their coordinates."""
        parameters: list[Parameter] = []
        # A prior's length can follow from earlier parameters', so it is given values of theirs.
        placeholders: dict[str, FloatArray] = {}
        first = 0
        for name, prior in self.priors.items():
            with under("priors", name):
                prior.reads(placeholders)
                arguments = arguments_of(prior, Scope(placeholders.__getitem__, RANK))
                width = _vector_length(arguments)
                low, high = _support(prior, arguments)
            span = slice(first, first + (width or 1))
            representation = self._representation_of(name, low, high)
            parameters.append(Parameter(name, span, width is not None, low, high, representation))
            placeholders[name] = np.full((width, 1, 1, 1) if width else (1, 1, 1), 0.5)
            first = span.stop
        return parameters

    def _representation_of(self, name: str, low: float, high: float) -> Representation:
        default = default_representation(low, high)
        chosen = self.representation.get(name, default)
        if chosen == "logit" and default == "log":
            cause = f'"{name}" has no upper bound, so it has no logit'
            raise InputError(cause, "representation", name)
        return chosen

    @property
    def dimension(self) -> int:
        """The number of coordinates in a point."""
        return self.parameters[-1].span.stop if self.parameters else 0

    @cached_property
    def elements(self) -> dict[str, tuple[Parameter, int]]:
        """From each label, such as `b[0]`, to its parameter and its coordinate."""
        return {
            label: (parameter, coordinate)
            for parameter in self.parameters
            for coordinate, label in enumerate(parameter.labels, parameter.span.start)
        }

    def element(self, expression: Expression) -> tuple[Parameter, int] | None:
        """The parameter and the coordinate, if the expression is just one of `elements`."""
        if isinstance(expression.tree, Name):
            return self.elements.get(expression.tree.name)
        return self.elements.get(expression.text.replace(" ", ""))

    def inputs_of(self, expression: Expression) -> set[str]:
        """The parameters and columns that an expression reads, through any definitions."""
        inputs: set[str] = set()
        for name in expression.names:
            if name in self.definitions:
                inputs |= self.inputs_of(self.definitions[name])
            else:
                inputs.add(name)
        return inputs

    def columns(self, schema: Schema, expectations: Mapping[str, Expression]) -> tuple[str, ...]:
        """The columns that the model and `expectations` read. An unknown name is an error."""
        for option, names in (("priors", self.priors), ("definitions", self.definitions)):
            if clashes := names.keys() & schema.columns.keys():
                name = min(clashes)
                raise InputError(f'"{name}" is a column of the data; rename it', option, name)
        known = [*self.priors, ROW, *schema.columns]
        used = set(self.likelihood)
        for name, expression in self.definitions.items():
            with under("definitions", name):
                used.update(expression.reads(known))
            known.append(name)
        for name, expression in self.likelihood.items():
            with under("likelihood", name):
                used.update(expression.reads(known))
                schema.require([name])
                distribution_of(expression)
        for name, expression in expectations.items():
            with under("expectations", name):
                used.update(expression.reads(known))
        if self.log_density:
            return tuple(schema.columns)
        return tuple(name for name in schema.columns if name in used)


def on_the_real_line(model: Model) -> Model:
    """An integral does not depend on the representation, and is best taken with no boundary."""
    bounded = {parameter.name for parameter in model.parameters if parameter.is_bounded}
    kept = {name: scale for name, scale in model.representation.items() if name not in bounded}
    return attrs.evolve(model, representation=kept)


@lru_cache(maxsize=1024)
def draw_of(expression: Expression) -> Draw:
    """The call, such as `normal(0, 1)`, that a prior or a likelihood must consist of."""
    draw = expression.tree
    if not isinstance(draw, Draw) or any(child.is_random for child in draw.children):
        raise InputError(f'"{expression.text}" must be one distribution, such as normal(0, 1)')
    if DISTRIBUTIONS[draw.distribution].log_density is None:
        cause = f"{draw.distribution}() has no density here"
        if draw.distribution == "mvnormal":
            cause += "; write a vector as normal(0, 1, size=3)"
        raise InputError(cause)
    return draw


def distribution_of(expression: Expression) -> Distribution:
    """The distribution that a prior or a likelihood names."""
    return DISTRIBUTIONS[draw_of(expression).distribution]


def arguments_of(expression: Expression, scope: Scope) -> dict[str, ArrayOrTensor]:
    """The values of the arguments that a prior or a likelihood gives its distribution."""
    draw = draw_of(expression)
    return {
        keyword: expression.evaluate(scope, argument)
        for keyword, argument in zip(draw.keywords, draw.children)
    }


def all_arguments_of(expression: Expression, scope: Scope) -> dict[str, ArrayOrTensor]:
    """The same, with the distribution's defaults filled in."""
    return distribution_of(expression).complete(arguments_of(expression, scope), scope.backend)


def _vector_length(arguments: Mapping[str, FloatArray]) -> int | None:
    if "size" in arguments:
        return whole_number(arguments["size"])
    return max((len(value) for value in arguments.values() if value.ndim > RANK), default=None)


def _support(prior: Expression, arguments: Mapping[str, FloatArray]) -> tuple[float, float]:
    distribution = distribution_of(prior)
    if not prior.names:
        distribution.check(draw_of(prior).distribution, arguments)
    if distribution.support in _BOUNDS:
        return _BOUNDS[distribution.support]
    if distribution.support != "interval":
        raise InputError("a parameter must be continuous")
    if prior.names or any(value.ndim for value in arguments.values()):
        raise InputError("a uniform prior needs two numbers as its bounds")
    return float(arguments.get("low", 0)), float(arguments.get("high", 1))
