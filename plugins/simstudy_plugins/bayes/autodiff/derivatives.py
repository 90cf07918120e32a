"""Gradients by the chain rule in reverse (Griewank and Walther, 2008, chapter 3).

A symbol's adjoint is the derivative of the result with respect to it. Adjoints are symbols too, so
a gradient can be differentiated again. One that is the same in every row, or for every element,
may lack that axis.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np

from simstudy.expressions import NUMPY
from simstudy_plugins.bayes.autodiff import kernels, pytorch
from simstudy_plugins.bayes.autodiff.kernels import Place
from simstudy_plugins.bayes.autodiff.symbols import SYMBOLIC as xp
from simstudy_plugins.bayes.autodiff.symbols import (
    Operand,
    Operation,
    Symbol,
    Value,
    add,
    apply,
    assemble,
    in_order,
    length_of,
    linear,
    multiply,
    record,
    rows_of,
    sum_elements,
    sum_rows,
)

_ROOT_2PI = math.sqrt(2 * math.pi)

#: For each elementwise operation, the slope in each operand, from the result z and the operands.
_SLOPES: dict[Operation, tuple[Callable[..., Operand], ...]] = {
    np.add: (lambda z, x, y: 1, lambda z, x, y: 1),
    np.subtract: (lambda z, x, y: 1, lambda z, x, y: -1),
    np.multiply: (lambda z, x, y: y, lambda z, x, y: x),
    np.divide: (lambda z, x, y: 1 / y, lambda z, x, y: -(z / y)),
    np.power: (lambda z, x, y: y * x ** (y - 1), lambda z, x, y: xp.xlogy(z, x)),
    np.mod: (lambda z, x, y: 1, lambda z, x, y: -(x // y)),
    np.minimum: (lambda z, x, y: _step(y - x), lambda z, x, y: _step(x - y)),
    np.maximum: (lambda z, x, y: _step(x - y), lambda z, x, y: _step(y - x)),
    np.square: (lambda z, x: 2 * x,),
    np.sqrt: (lambda z, x: 0.5 / z,),
    np.abs: (lambda z, x: xp.sign(x),),
    np.exp: (lambda z, x: z,),
    np.expm1: (lambda z, x: xp.exp(x),),
    np.log: (lambda z, x: 1 / x,),
    np.log1p: (lambda z, x: 1 / (1 + x),),
    np.log2: (lambda z, x: 1 / math.log(2) / x,),
    np.log10: (lambda z, x: 1 / math.log(10) / x,),
    np.sin: (lambda z, x: xp.cos(x),),
    np.cos: (lambda z, x: -xp.sin(x),),
    np.tan: (lambda z, x: 1 + z**2,),
    np.arctan: (lambda z, x: 1 / (1 + x**2),),
    np.tanh: (lambda z, x: 1 - z**2,),
    kernels.expit: (lambda z, x: z * (1 - z),),
    kernels.softplus: (lambda z, x: xp.expit(x),),
    NUMPY.logit: (lambda z, x: 1 / (x * (1 - x)),),
    NUMPY.normal_cdf: (lambda z, x: xp.exp(-0.5 * x**2) / _ROOT_2PI,),
    NUMPY.normal_quantile: (lambda z, x: _ROOT_2PI * xp.exp(0.5 * z**2),),
    kernels.lgamma: (lambda z, x: apply(kernels.digamma, x),),
    kernels.digamma: (lambda z, x: apply(kernels.trigamma, x),),
    kernels.x_log_y: (lambda z, x, y: xp.log(y), lambda z, x, y: apply(kernels.x_over_y, x, y)),
    kernels.x_over_y: (lambda z, x, y: 1 / y, lambda z, x, y: -apply(kernels.x_over_y, z, y)),
}
#: Their derivative is 0 wherever they have one. Every condition passes through one of them.
_PIECEWISE_CONSTANT = {
    kernels.as_float, kernels.log_indicator,
    np.floor, np.ceil, np.round, np.sign, np.floor_divide,
}  # fmt: skip


def gradient(result: Value, point: Symbol) -> Value:
    """The gradient of a result, which has no rows and no elements, with respect to a vector."""
    contributions: dict[Symbol, list[Value]] = defaultdict(list)
    if isinstance(result, Symbol):
        contributions[result].append(np.array(1.0))
    for symbol in reversed(in_order([result])):
        is_constant = symbol.operation is None or symbol.operation in _PIECEWISE_CONSTANT
        if is_constant or symbol not in contributions:
            continue
        adjoint = _sum(contributions[symbol])
        for index, operand in enumerate(symbol.operands):
            is_condition = symbol.operation is np.where and index == 0
            if isinstance(operand, Symbol) and not is_condition:
                contributions[operand].append(_contribution(symbol, adjoint, index))
    return _spread(_sum(contributions[point]), point)


def _contribution(symbol: Symbol, adjoint: Value, index: int) -> Value:
    """What a symbol adds to the adjoint of one of its operands."""
    operand, others, options = symbol.operands[index], symbol.operands[1:], symbol.options
    length, rows = length_of(operand), rows_of(operand)
    match symbol.operation:
        case kernels.sum_rows | kernels.sum_elements:
            return adjoint
        case kernels.sum_softplus:
            return multiply(adjoint, xp.expit(operand))
        case kernels.part:
            return assemble([adjoint], [options["place"]], len(operand))
        case kernels.assemble:
            return _reduced(_spread(adjoint, symbol)[options["places"][index]], operand)
        case kernels.predict:
            return linear(kernels.cross_product, [_spread(adjoint, symbol), *others], length, 1)
        case kernels.cross_product:
            return linear(kernels.predict, [_spread(adjoint, symbol), *others], None, rows)
        case kernels.gather:
            operands = [_spread(adjoint, symbol), *others]
            return linear(kernels.scatter, operands, length, 1, length=length)
        case kernels.scatter:
            return linear(kernels.gather, [_spread(adjoint, symbol), *others], None, rows)
        case pytorch.value:
            return multiply(
                adjoint, record(pytorch.gradient, symbol.operands, length, 1, **options)
            )
        case pytorch.gradient:
            operands = [*symbol.operands, _spread(adjoint, symbol)]
            return record(pytorch.hessian_product, operands, length, 1, **options)
    return _elementwise_contribution(symbol, adjoint, index)


def _elementwise_contribution(symbol: Symbol, adjoint: Value, index: int) -> Value:
    """The adjoint times the slope, summed over the axes along which the operand was repeated."""
    assert symbol.operation is not None
    operand = symbol.operands[index]
    if symbol.operation is np.where:
        condition = symbol.operands[0]
        terms = (
            xp.where(condition, adjoint, 0.0) if index == 1 else xp.where(condition, 0.0, adjoint)
        )
    else:
        terms = multiply(adjoint, _SLOPES[symbol.operation][index](symbol, *symbol.operands))

    copies = 1
    if rows_of(operand) == 1 and rows_of(terms) == 1:
        copies *= symbol.rows
    if length_of(operand) is None and length_of(terms) is None:
        copies *= symbol.length or 1
    return multiply(copies, _reduced(terms, operand))


def _reduced(terms: Value, operand: Value) -> Value:
    """The sum over the axes that the operand lacks."""
    if rows_of(operand) == 1:
        terms = sum_rows(terms)
    if length_of(operand) is None:
        terms = sum_elements(terms)
    return terms


def _spread(adjoint: Value, symbol: Symbol) -> Value:
    """An adjoint with all of its symbol's axes."""
    if adjoint.ndim == symbol.ndim and rows_of(adjoint) == symbol.rows:
        return adjoint
    elements = (symbol.length,) if symbol.length else ()
    return multiply(np.ones((*elements, 1, 1, symbol.rows)), adjoint)


def _sum(contributions: list[Value]) -> Value:
    """Those to parts of a vector are gathered in one step, and not padded one by one."""
    parts: list[Value] = []
    places: list[Place] = []
    wholes: list[Value] = []
    length = 0
    for value in contributions:
        if isinstance(value, Symbol) and value.operation is kernels.assemble:
            parts += value.operands
            places += value.options["places"]
            length = len(value)
        else:
            wholes.append(value)
    if parts:
        wholes.append(assemble(parts, places, length))
    return reduce(add, wholes) if wholes else np.array(0.0)


def _step(x: Value) -> Value:
    """0 below 0 and 1 above it. At a tie the two sides share the slope."""
    step: Value = (1 + xp.sign(x)) / 2
    return step
