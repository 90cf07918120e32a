"""The constants, operators and functions of the language."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from simstudy.expressions.backend import ArrayOrTensor

Operator = Callable[[ArrayOrTensor, ArrayOrTensor], ArrayOrTensor]

CONSTANTS = {"pi": math.pi, "inf": math.inf}

ARITHMETIC: dict[str, Operator] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "%": operator.mod,
    "//": operator.floordiv,
}
LOGIC: dict[str, Operator] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda left, right: (left != 0) & (right != 0),
    "or": lambda left, right: (left != 0) | (right != 0),
}

#: Functions of one argument, which every backend has under the same name.
_ELEMENTWISE = (
    "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "abs", "sign", "floor", "ceil",
    "sin", "cos", "tan", "arctan", "tanh", "negative",
    "expit", "logit", "normal_cdf", "normal_quantile", "lgamma",
)  # fmt: skip
#: Summaries over rows, for estimands and constraints, with their numbers of arguments.
SUMMARIES = {"mean": 1, "var": 1, "sd": 1, "median": 1, "quantile": 2, "cov": 2, "corr": 2}
#: Functions of the members of a row's cluster, in their order, with their numbers of arguments.
WITHIN_CLUSTER = {"cluster_mean": (1,), "cumsum": (1,), "lag": (2,)}
#: Every function, with the numbers of arguments that it may take.
ARGUMENT_COUNTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_ELEMENTWISE, (1,)),
    **dict.fromkeys(("minimum", "maximum", "min", "max", "dot", "repeat"), (2,)),
    "where": (3,),
    "clip": (3,),
    "round": (1, 2),
    "sum": (1,),
    "range": (1,),
    **WITHIN_CLUSTER,
    **{name: (count,) for name, count in SUMMARIES.items()},
}
