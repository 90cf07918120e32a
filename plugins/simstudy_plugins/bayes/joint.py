"""A model's log joint density on a block of data, written on any backend."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.expressions import (
    REAL,
    ArrayOrTensor,
    Backend,
    Call,
    Expression,
    Name,
    Scope,
    own_value,
    tensor_backend,
)
from simstudy.interfaces import Batch, FloatArray, IntArray
from simstudy_plugins.bayes.autodiff import kernels, pytorch
from simstudy_plugins.bayes.autodiff.symbols import (
    SYMBOLIC,
    Symbol,
    Value,
    add,
    apply,
    concatenate,
    record,
    rows_of,
    sum_elements,
    sum_rows,
)
from simstudy_plugins.bayes.model import RANK, ROW, Model, arguments_of, distribution_of, draw_of
from simstudy_plugins.numerics.terms import numeric_treatment

if TYPE_CHECKING:
    from torch import Tensor

#: A distribution and an inverse link whose log density is y eta - b(eta), with the name of b.
_CUMULANTS = {("bernoulli", "expit"): "softplus", ("poisson", "exp"): "exp"}


def model_scope(
    model: Model,
    batch: Batch,
    point: FloatArray | Symbol,
    positions: IntArray,
    xp: Backend,
    intervention: Mapping[str, float] | None = None,
) -> Scope:
    """What expressions see, as `(replicates, draws, n)`. An `intervention` sets columns' codes.

    `point` is the vector of coordinates, `(dimension, replicates, draws, 1)`, and `positions` are
    its replicates' places in the block.
    """
    values: dict[str, Any] = {
        name: own_value(batch.schema, name, xp.number(code))
        for name, code in (intervention or {}).items()
    }
    for parameter in model.parameters:
        values[parameter.name] = parameter.value_at(point[parameter.place], xp)

    def compute(name: str) -> Any:
        if name in model.definitions:
            return model.definitions[name].evaluate(scope)
        if name == ROW and name not in batch.columns:
            return xp.number(np.arange(batch.n)[None, None])
        return own_value(batch.schema, name, batch[name][..., positions, None, :])

    def lookup(name: str) -> Any:
        if name not in values:
            values[name] = compute(name)
        return values[name]

    scope = Scope(lookup, RANK, xp, average=_mean_over_rows)
    return scope


def log_joint(model: Model, batch: Batch, point: Symbol) -> Value:
    """log prior + log Jacobian + log likelihood, as a function of the coordinates `point`."""
    scope = model_scope(model, batch, point, np.arange(len(batch)), SYMBOLIC)
    total: Value = np.array(0.0)
    for parameter in model.parameters:
        value = scope.lookup(parameter.name)
        total = add(total, _log_density(model.priors[parameter.name], value, scope))
        if parameter.representation != "identity":
            total = add(total, _sum_terms(parameter.log_jacobian(point[parameter.place], SYMBOLIC)))
        if parameter.is_bounded and parameter.representation != "logit":
            total = add(total, _log_indicator(value, parameter.is_inside))
    for name, expression in model.likelihood.items():
        total = add(total, _log_density(expression, _response(name, batch, scope), scope))
    if model.log_density:
        values = concatenate([scope.lookup(parameter.name) for parameter in model.parameters])
        positions = np.arange(len(batch), dtype=float)[:, None, None]
        function = partial(_user_log_density, model, _user_columns(batch))
        total = add(total, record(pytorch.value, [values, positions], None, 1, function=function))
    return total


def _response(name: str, batch: Batch, scope: Scope) -> Value:
    """What a likelihood is of. A treatment of two numbers is there 0 and 1, as an outcome is."""
    if numeric_treatment(batch.schema) and name == batch.schema.role("treatment"):
        return batch.treatment[:, None]
    response: Value = scope.number(Name(name), {})
    return response


def _user_columns(batch: Batch) -> Mapping[str, FloatArray]:
    """The columns, where a treatment of two numbers has them, as it does in an expression."""
    arms = numeric_treatment(batch.schema)
    if arms is None:
        return batch.columns
    control, treated = arms
    values = np.where(batch.treatment == 1, treated, control)
    return {**batch.columns, batch.schema.role("treatment"): values}


def _log_density(expression: Expression, x: Value, scope: Scope) -> Value:
    """Of `x` under a prior or a likelihood, summed over rows and elements."""
    draw = draw_of(expression)
    mean = draw.children[0] if draw.children else None
    if isinstance(mean, Call) and (draw.distribution, mean.function) in _CUMULANTS:
        # This form cannot overflow in the link.
        cumulant = getattr(SYMBOLIC, _CUMULANTS[draw.distribution, mean.function])
        eta = expression.evaluate(scope, mean.children[0])
        return _sum_terms(x * eta - cumulant(eta))

    distribution, arguments = distribution_of(expression), arguments_of(expression, scope)
    assert distribution.log_density is not None
    completed = distribution.complete(arguments, SYMBOLIC)
    total = _sum_terms(distribution.log_density(SYMBOLIC, x, **completed))
    for keyword, value in arguments.items():
        limit = distribution.limits.get(keyword, REAL)
        if limit is not REAL:
            total = add(total, _log_indicator(value, limit.holds))
    return total


def _log_indicator(value: Value, holds: Callable[[ArrayOrTensor], ArrayOrTensor]) -> Value:
    """0 if the condition holds throughout, and otherwise minus infinity."""
    return _sum_terms(apply(kernels.log_indicator, value, holds=holds))


def _sum_terms(terms: Value) -> Value:
    return sum_elements(sum_rows(terms))


def _mean_over_rows(values: Value) -> Value:
    return sum_rows(values) / rows_of(values)


def _user_log_density(
    model: Model, columns: Mapping[str, FloatArray], values: Tensor, positions: IntArray
) -> Tensor:
    """A function of one point and one data set, mapped over `(replicates, draws, dimension)`."""
    import torch

    assert model.log_density is not None
    xp = tensor_backend()
    parameters = {parameter.name: values[..., parameter.place] for parameter in model.parameters}
    data = {}
    for name, column in columns.items():
        value = xp.number(column[..., positions, :])
        # Mapping takes the first axes, so a vector's own goes last.
        data[name] = xp.moveaxis(value, 0, -1) if column.ndim == 3 else value
    over_draws = torch.vmap(model.log_density.call, in_dims=(0, None))
    log_densities: Tensor = torch.vmap(over_draws)(parameters, data)
    return log_densities
