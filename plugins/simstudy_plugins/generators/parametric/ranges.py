"""The values that an expression can take, worked out from its tree and never from a draw.

A `Range` holds every value that can occur, and may hold some that cannot: that of
`(X > 1) + (X < -1)` has 2 in it, since each comparison is considered alone.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from simstudy.expressions import (
    DISTRIBUTIONS,
    Call,
    Chain,
    Draw,
    Expression,
    Index,
    Name,
    Node,
    Vector,
)
from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.parametric.folding import apply, constant_value

#: Values, and combinations of them, are listed while there are no more than this.
_MOST_LISTED = 256
_LOGIC = frozenset({"<", "<=", ">", ">=", "==", "!=", "and", "or", "not"})
#: Functions that only rise or only fall, with the arguments for which they are defined.
_MONOTONE = {
    **dict.fromkeys(
        ("negative", "exp", "expm1", "expit", "normal_cdf", "tanh", "arctan"), (-math.inf, math.inf)
    ),
    **dict.fromkeys(("log", "log2", "log10", "sqrt"), (0.0, math.inf)),
    **dict.fromkeys(("logit", "normal_quantile"), (0.0, 1.0)),
    "log1p": (-1.0, math.inf),
}


@attrs.frozen
class Range:
    """The values of one number.

    Attributes:
        low: None is less.
        high: None is more.
        whole: Whether all are whole numbers.
        listed: All of them, in increasing order, or nothing if they are too many.
        is_continuous: Whether each single value has the chance 0.
    """

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    listed: tuple[float, ...] = ()
    is_continuous: bool = False

    @classmethod
    def of(cls, values: Iterable[float]) -> Range:
        """Just these values. Any that is undefined is refused when it is drawn."""
        listed = sorted({float(value) + 0.0 for value in values if not math.isnan(value)})
        if not listed:
            return cls()
        whole = all(value.is_integer() for value in listed)
        is_short = len(listed) <= _MOST_LISTED
        return cls(listed[0], listed[-1], whole, tuple(listed) if is_short else ())

    @classmethod
    def counting(cls, low: float, high: float) -> Range:
        """The whole numbers from `low` to `high`."""
        if high - low < _MOST_LISTED:
            return cls.of(range(math.ceil(low), math.floor(high) + 1))
        return cls(low, high, whole=True)

    @property
    def is_binary(self) -> bool:
        """Whether its values are 0 and 1."""
        return self.listed == (0, 1)


#: A vector has a range for each element.
Ranges = Range | tuple[Range, ...]
_BINARY = Range.of([0, 1])
_REAL = Range(is_continuous=True)


def elements(ranges: Ranges) -> tuple[Range, ...]:
    """A vector's ranges, or a number's alone."""
    return ranges if isinstance(ranges, tuple) else (ranges,)


def union(ranges: Sequence[Range]) -> Range:
    """The values of any one of them."""
    if all(part.listed for part in ranges):
        return Range.of(value for part in ranges for value in part.listed)
    return Range(
        low=min(part.low for part in ranges),
        high=max(part.high for part in ranges),
        whole=all(part.whole for part in ranges),
        is_continuous=all(part.is_continuous for part in ranges),
    )


def variable_ranges(
    variables: Mapping[str, Expression],
    constants: Mapping[str, FloatArray],
    given: Mapping[str, Ranges],
) -> dict[str, Ranges]:
    """The range of each variable, in order, where other names are `constants` or `given`."""
    ranges = dict(given)
    for name, expression in variables.items():
        ranges[name] = _Inference(expression, constants, ranges).range_of(expression.tree)
        uses = _uses(name, variables)
        shared = [used for used in dict.fromkeys(uses) if uses.count(used) > 1]
        # A case holds for one member, and not for the others of its cluster.
        steps = [variables[step] for step in (name, *uses) if step in variables]
        if any(step.tree.reads_other_members for step in steps):
            continue
        if any(part.whole and not part.is_binary for part in elements(ranges[name])):
            ranges[name] = _by_cases(name, shared, variables, constants, ranges)
    return ranges


def range_of(
    expression: Expression,
    part: Node,
    constants: Mapping[str, FloatArray],
    ranges: Mapping[str, Ranges],
) -> Ranges:
    """The range of one part of an expression, given the `ranges` of the variables."""
    return _Inference(expression, constants, ranges).range_of(part)


def reuses_a_variable(name: str, variables: Mapping[str, Expression]) -> bool:
    """Whether it is computed from some variable twice, so that its range may be too wide."""
    uses = [used for used in _uses(name, variables) if used in variables]
    return len(set(uses)) < len(uses)


def _uses(name: str, variables: Mapping[str, Expression]) -> list[str]:
    """The names in its expression, and in those of the computed variables that it rests on."""
    uses: list[str] = []
    pending = [name]
    while pending:
        expression = variables[pending.pop()]
        for node in expression.tree.walk():
            if not isinstance(node, Name) or node.name in expression.bound:
                continue
            is_computed = node.name in variables and not variables[node.name].tree.is_random
            if is_computed and node.name not in uses:
                pending.append(node.name)
            uses.append(node.name)
    return uses


def _by_cases(
    name: str,
    shared: Sequence[str],
    variables: Mapping[str, Expression],
    constants: Mapping[str, FloatArray],
    ranges: Mapping[str, Ranges],
) -> Ranges:
    """Its range over each value of the variables that it uses twice, as B in `B + (1 - B) * C`."""
    choices: dict[str, tuple[float, ...]] = {}
    for used in shared:
        its_range = ranges.get(used)
        if isinstance(its_range, Range) and its_range.listed:
            choices[used] = its_range.listed
    if not choices or math.prod(map(len, choices.values())) > _MOST_LISTED:
        return ranges[name]

    uses = _uses(name, variables)
    steps = [step for step in variables if step in uses and not variables[step].tree.is_random]
    cases = []
    for values in itertools.product(*choices.values()):
        case = {**ranges, **{used: Range.of([value]) for used, value in zip(choices, values)}}
        for step in (*steps, name):
            if step not in choices:
                expression = variables[step]
                case[step] = _Inference(expression, constants, case).range_of(expression.tree)
        cases.append(elements(case[name]))
    by_element = tuple(union(element) for element in zip(*cases))
    return by_element if isinstance(ranges[name], tuple) else by_element[0]


@attrs.frozen
class _Inference:
    """The ranges of one expression's parts, given the `ranges` of the earlier variables."""

    expression: Expression
    constants: Mapping[str, FloatArray]
    ranges: Mapping[str, Ranges]

    def range_of(self, node: Node) -> Ranges:
        value = constant_value(self.expression, node, self.constants)
        if value is not None and value.ndim > 3:
            return tuple(Range.of(row.ravel().tolist()) for row in value)
        if value is not None:
            by_element = tuple(Range.of([element]) for element in value.ravel().tolist())
            return by_element if value.ndim == 3 else by_element[0]
        if isinstance(node, Name):
            return self.ranges.get(node.name, Range())
        if isinstance(node, Chain):
            return self._chain(node)

        arguments = [self.range_of(child) for child in node.children]
        if isinstance(node, Draw):
            return _draw(node.distribution, dict(zip(node.keywords, arguments)))
        if isinstance(node, Vector):
            return tuple(union(elements(item)) for item in arguments)
        if isinstance(node, Index):
            return _item(*arguments)
        if isinstance(node, Call):
            return _call(node.function, arguments)
        return Range()

    def _chain(self, node: Chain) -> Ranges:
        result = self.range_of(node.children[0])
        for operator, child in zip(node.operators, node.children[1:]):
            result = _elementwise(operator, [result, self.range_of(child)])
        return result


def _item(vector: Ranges, index: Ranges) -> Ranges:
    items = elements(vector)

    def at(positions: Range) -> Range:
        reached = [item for position, item in enumerate(items) if position in positions.listed]
        return union(reached or items)

    return tuple(map(at, index)) if isinstance(index, tuple) else at(index)


def _call(function: str, arguments: Sequence[Ranges]) -> Ranges:
    match function, arguments:
        case "sum", [vector]:
            return functools.reduce(lambda x, y: _operation("+", [x, y]), elements(vector))
        case "dot", _:
            return _call("sum", [_elementwise("*", arguments)])
        case "repeat", [item, Range() as length]:
            return (union(elements(item)),) * int(length.high)
        case "lag", _:
            return _elementwise("where", [_BINARY, *arguments])
        case "cumsum" | "cluster_mean", [x]:
            ranges = tuple(_over_members(function, element) for element in elements(x))
            return ranges if isinstance(x, tuple) else ranges[0]
        case "clip", [x, low, high]:
            return _elementwise("minimum", [_elementwise("maximum", [x, low]), high])
    return _elementwise(function, arguments)


def _over_members(function: str, x: Range) -> Range:
    """That of a mean or a sum of any number of values."""
    if function == "cluster_mean":
        return Range(x.low, x.high, is_continuous=x.is_continuous)
    low = x.low if x.low >= 0 else -math.inf
    high = x.high if x.high <= 0 else math.inf
    return Range(low, high, x.whole, is_continuous=x.is_continuous)


def _rows(arguments: Sequence[Ranges], width: int) -> list[list[Range]]:
    """For each element of a vector, the range of each argument. A number serves them all."""
    return [
        [argument[index] if isinstance(argument, tuple) else argument for argument in arguments]
        for index in range(width)
    ]


def _elementwise(operation: str, arguments: Sequence[Ranges]) -> Ranges:
    widths = [len(argument) for argument in arguments if isinstance(argument, tuple)]
    results = tuple(_operation(operation, row) for row in _rows(arguments, min(widths, default=1)))
    return results if widths else results[0]


def _operation(operation: str, arguments: Sequence[Range]) -> Range:
    """The range of an operator's or a function's value."""
    if operation in ("+", "-") and _REAL in arguments:
        return _REAL
    return _cached_operation(operation, tuple(arguments))


@functools.lru_cache(maxsize=4096)
def _cached_operation(operation: str, arguments: tuple[Range, ...]) -> Range:
    combinations = math.prod(len(argument.listed) for argument in arguments)
    if 0 < combinations <= _MOST_LISTED**2:
        return Range.of(_on_grid(operation, [argument.listed for argument in arguments]))
    if operation in _LOGIC:
        return _BINARY

    match operation, arguments:
        case "where", [condition, if_true, if_false]:
            if len(condition.listed) == 1:
                return if_true if condition.low else if_false
            return union([if_true, if_false])
        case "*", [x, y] if (0,) in (x.listed, y.listed):
            return Range.of([0])
        case "*", [x, y] if x == _REAL and (y.low > 0 or y.high < 0):
            return _REAL
        case "+" | "-" | "*", [x, y]:
            return _from_corners(operation, x, y)
        case "/", [x, y] if y.low > 0 or y.high < 0:
            return attrs.evolve(_from_corners("/", x, y), whole=False)
        case "minimum" | "maximum" | "min" | "max", [x, y]:
            return _from_corners(operation, x, y)
        case "//", [x, y]:
            return _operation("floor", [_operation("/", [x, y])])
        case "%", [x, y] if x.whole and y.whole and y.low > 0:
            return Range.counting(0, y.high - 1)
        case "%", [x, y] if y.low > 0:
            return Range(0, y.high, is_continuous=x.is_continuous)
        case "**", [x, y]:
            return _power(x, y)
        case _, [x]:
            return _function(operation, x)
    return Range()


def _on_grid(operation: str, axes: Sequence[Sequence[float]]) -> list[float]:
    """The operation's value at every combination of its arguments' values."""
    positions = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    grids = [np.array(axis, dtype=float)[at] for axis, at in zip(axes, positions)]
    values: list[float] = apply(operation, grids).tolist()
    return values


def _from_corners(operation: str, x: Range, y: Range) -> Range:
    """For an operation that is monotone in each argument."""
    corners = Range.of(_on_grid(operation, [(x.low, x.high), (y.low, y.high)]))
    if x.whole and y.whole:
        return Range.counting(corners.low, corners.high)
    if operation in ("+", "-"):
        is_continuous = x.is_continuous or y.is_continuous
    elif operation in ("*", "/"):
        is_never_zero = all(z.is_continuous or z.low > 0 or z.high < 0 for z in (x, y))
        is_continuous = is_never_zero and (x.is_continuous or y.is_continuous)
    else:
        is_continuous = x.is_continuous and y.is_continuous
    return Range(corners.low, corners.high, is_continuous=is_continuous)


def _power(x: Range, exponent: Range) -> Range:
    if exponent.whole and exponent.low >= 0 and x.whole:
        return Range(0 if x.low >= 0 else -math.inf, whole=True)
    if x.low < 0:
        return Range()
    corners = Range.of(_on_grid("**", [(x.low, x.high), (exponent.low, exponent.high)]))
    return Range(corners.low, corners.high, is_continuous=x.is_continuous and exponent.low > 0)


def _function(function: str, x: Range) -> Range:
    if function in ("floor", "ceil", "round", "sign"):
        ends = [x.low, x.high]
        if x.is_continuous:
            # It never takes the value at either end, as `floor(2 * uniform())` is never 2.
            ends = [math.nextafter(x.low, math.inf), math.nextafter(x.high, -math.inf)]
            ends = [end if math.isfinite(old) else old for end, old in zip(ends, (x.low, x.high))]
        low, high = _on_grid(function, [ends])
        if function == "sign" and x.is_continuous:
            return Range.of([low, high])
        return Range.counting(low, high)
    if function == "abs":
        low, high = max(x.low, -x.high, 0), max(-x.low, x.high)
        return attrs.evolve(x, low=low, high=high)
    if function in _MONOTONE:
        ends = np.clip([x.low, x.high], *_MONOTONE[function]).tolist()
        low, high = sorted(_on_grid(function, [ends]))
        whole = x.whole and function == "negative"
        return Range(low, high, whole, is_continuous=x.is_continuous)
    return Range(is_continuous=x.is_continuous)


def _draw(distribution: str, arguments: Mapping[str, Ranges]) -> Ranges:
    parameters = {key: value for key, value in arguments.items() if key != "size"}
    size = arguments.get("size")
    widths = [int(size.high)] if isinstance(size, Range) else []
    if distribution in ("categorical", "randomize"):
        chances = parameters.get("probabilities", parameters.get("p"))
        count = len(chances) if isinstance(chances, tuple) else 2
        value = union(elements(parameters.get("values", Range.counting(0, count - 1))))
        return (value,) * widths[0] if widths else value

    widths += [len(value) for value in parameters.values() if isinstance(value, tuple)]
    rows = _rows(list(parameters.values()), min(widths, default=1))
    values = tuple(_support(distribution, dict(zip(parameters, row))) for row in rows)
    return values if widths else values[0]


def _support(distribution: str, parameters: Mapping[str, Range]) -> Range:
    match DISTRIBUTIONS[distribution].support:
        case "binary":
            return _BINARY
        case "count":
            return Range.counting(
                0, parameters["trials"].high if "trials" in parameters else math.inf
            )
        case "positive":
            return Range(low=0, is_continuous=True)
        case "unit":
            return Range(0, 1, is_continuous=True)
        case "interval":
            low, high = parameters.get("low", Range.of([0])), parameters.get("high", Range.of([1]))
            return Range(low.low, high.high, is_continuous=True)
    return _REAL
